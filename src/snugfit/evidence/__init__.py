"""Curves and losses in; verdicts and intervals out."""
