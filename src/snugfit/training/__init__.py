"""Arrays and a recipe in, a run out."""
