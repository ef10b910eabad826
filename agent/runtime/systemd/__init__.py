"""Running under systemd: the unit, its installation, the watchdog and the journal."""
