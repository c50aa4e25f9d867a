"""Groups of ads in the live service."""
