"""Where batches of events come from."""
