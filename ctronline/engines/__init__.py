"""Engines turn walks through counts into estimates. `base.Engine` is their contract."""
