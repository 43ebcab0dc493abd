"""Finds out whether rows depend on each other, so that a random split would flatter a model.

`keys.py`, `copies.py` and `orders.py` propose ways in which they might. `holdout.py` judges every
proposal by one test, and `infer.py` puts the two together.
"""
