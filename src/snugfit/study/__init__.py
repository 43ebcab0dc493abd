"""Plans the runs, searches, chooses, keeps the folder and guards the test rows."""
