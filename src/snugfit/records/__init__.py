"""Frozen, typed values that every other part shares."""
