"""The sections of a study's page, grouped by subject. `pages.py` puts them in order."""
