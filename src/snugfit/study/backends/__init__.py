"""What differs between the built-in network and a user's own PyTorch module."""
