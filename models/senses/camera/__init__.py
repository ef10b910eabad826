"""The camera sense: recognising surveyed views."""
