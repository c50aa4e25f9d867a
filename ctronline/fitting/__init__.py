"""Learning settings from history."""
