"""The kinds of column, one class in each file. `base.py` says what a kind must do."""
