"""The default engine: 16 weighted particles, each a Gaussian over the state with its own noise settings.

docs/model.md gives the mathematics. `_filter` in `walk.py` is a step's sequence, and `motion.py` and `step.py` have its
parts.
"""
