"""Each device has a pure decoder and a thin transport."""
