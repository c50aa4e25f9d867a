"""Groups of ads: who belongs to which, what they add up to, and why a sum moved."""
