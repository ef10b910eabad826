"""`wayfix metrics`: the fleet, as its broker carries it, for Prometheus."""
