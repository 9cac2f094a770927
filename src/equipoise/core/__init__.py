"""What every kind of game shares. Nothing here imports a kind."""
