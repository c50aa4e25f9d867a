"""Scripts that run in environments of their own. Each takes one JSON argument and prints one JSON result."""
