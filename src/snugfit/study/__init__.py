"""A study, in the order of a fit: options, dataset, checks, runner, search, selection, summary.

`fit.py` runs those steps, and `backend.py` and `modules.py` hold what differs between the built-in
network and a user's module. `folder.py` stores the result, and `study.py` is what the user gets.
"""
