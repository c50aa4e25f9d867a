"""What operators do to a running service: backfill, replay, and care of its state."""
