"""Short experiments that make overfitting visible."""
