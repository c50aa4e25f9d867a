"""What crosses a topic or goes to a serving layer: the messages, and the ways to and from their bytes."""
