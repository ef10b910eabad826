"""From readings to fixes: the state, its motion, the filter, and how much a fix may claim."""
