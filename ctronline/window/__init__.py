"""Each ad's recent counts: events change them, and a plan says what an engine must then walk through."""
