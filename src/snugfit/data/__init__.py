"""Tables and logs in; typed columns, splits and encodings out."""
