"""Puts typed facts into sentences, which the page and the terminal share."""
