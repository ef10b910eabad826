"""`wayfix why`: finding an incident, replaying it, and explaining it."""
