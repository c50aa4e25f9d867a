"""The long-running service: its loop, what it does between batches, and how it is watched."""
