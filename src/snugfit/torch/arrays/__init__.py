"""The task of arrays in PyTorch. All of it is done a batch at a time."""
