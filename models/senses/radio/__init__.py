"""One radio map, for signal strengths and for what varies slowly in CSI."""
