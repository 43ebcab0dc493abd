"""How a model does on rows that have the target: validation rows, test rows or new ones."""
