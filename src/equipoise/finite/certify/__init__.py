"""The certifier of finite games. Nothing here imports a solver."""
