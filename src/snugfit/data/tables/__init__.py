"""Tables in and out: files and frames become typed columns, and predictions become files."""
