"""What subscribers get besides our own fix, each switched on in the configuration."""
