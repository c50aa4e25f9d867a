"""How long a stream's clicks trail its impressions, and whether they have stalled."""
