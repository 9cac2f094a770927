"""The two kinds of game, checked once on the way in, and the built-in games."""

import lazy_loader

# The public names stand in __init__.pyi. Each loads on first use, so no job pays for another's.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
