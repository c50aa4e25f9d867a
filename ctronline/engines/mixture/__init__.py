"""The default engine: 16 weighted particles, each a Gaussian over the state with its own noise settings.

docs/model.md gives the mathematics, and `step.py` follows it line by line.
"""
