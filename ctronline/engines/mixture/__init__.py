"""The default engine: 16 weighted particles, each a Gaussian over the state with its own noise settings.

docs/model.md gives the mathematics. `filtering.py` has a step's sequence, and `motion.py` and `step.py` its parts.
`walk.py` takes the steps.
"""
