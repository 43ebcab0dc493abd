"""Turns a study's summary into an HTML page, terminal output and code snippets."""
