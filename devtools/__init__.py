"""Tools for working on ctronline. They are not installed with it."""
