"""Networks that learn from a teacher: from trees in the race, and from the blend for `single`."""
