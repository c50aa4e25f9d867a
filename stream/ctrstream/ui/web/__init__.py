"""The HTTP API and its live page."""
