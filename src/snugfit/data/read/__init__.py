"""Reading tables: a file, frame or array in, typed columns out. Start at `table.py`."""
