"""The `snugfit` command line."""
