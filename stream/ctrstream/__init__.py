"""The ctronline service: one pipeline, and the sources, stores and sinks that plug into it."""
