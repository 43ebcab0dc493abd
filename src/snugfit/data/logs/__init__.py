"""Other trainers' logs: a file in, a pair of loss curves out."""
