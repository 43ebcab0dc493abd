"""Pages that open offline: the study report, and the parts that lessons share with it."""
