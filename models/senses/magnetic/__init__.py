"""The magnetic sense: a map of the field, matched along the path."""
