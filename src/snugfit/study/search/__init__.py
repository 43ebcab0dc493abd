"""Decides what to train: the sweeps, the race for tables, and the tuning of modules."""
