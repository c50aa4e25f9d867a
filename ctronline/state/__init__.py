"""Ads' states, as arrays and as stored bytes."""
