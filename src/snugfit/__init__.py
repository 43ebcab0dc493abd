"""Train neural networks that generalize, and see the evidence."""
