"""Made-up ads whose truth is known."""
