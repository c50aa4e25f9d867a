"""Speed, memory and accuracy, each beside a peer or a target. See docs/performance.md."""
