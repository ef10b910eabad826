"""The published methods as one sense: windows of readings, a network, and its answer as evidence."""
