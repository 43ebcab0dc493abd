"""Training with PyTorch: users' own modules, and the built-in network on a GPU."""
