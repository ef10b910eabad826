"""Tables of readings, as people save them."""
