"""Solve, learn and certify equilibria of constrained Markov games.

The examples assume `import equipoise as eq`, `import numpy as np` and `import jax.numpy as jnp`.
"""

import lazy_loader

# The public names stand in __init__.pyi. Each loads on first use, so no job pays for another's.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
