"""The reference model of Motohashi et al., and its bootstrap particle filter. docs/reference-method.md has both."""
