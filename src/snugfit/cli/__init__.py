"""Options in, tables out."""
