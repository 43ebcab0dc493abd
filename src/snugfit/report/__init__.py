"""A summary in; HTML, terminal text and code snippets out."""
