"""Evolve small neural networks in which every neuron has its own activation and output function."""

import lazy_loader

# The public names are listed in __init__.pyi. Each module loads when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
