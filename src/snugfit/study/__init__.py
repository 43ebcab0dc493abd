"""A study: `fit.py` takes its steps in order, and `study.py` is what the user gets back."""
