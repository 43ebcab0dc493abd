"""What a finished study can answer: how its model does on new rows, and whether a change helped."""
