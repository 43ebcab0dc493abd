"""The questions that a study answers once it has chosen. `summary.py` gathers the answers."""
