"""What `import ctronline` offers."""
