"""What people look at: the live page and its API, the report, and the demo."""
