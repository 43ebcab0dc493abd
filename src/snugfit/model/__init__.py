"""The predictor that a study hands back, and its file."""
