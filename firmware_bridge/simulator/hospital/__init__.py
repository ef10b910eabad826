"""A hospital of several floors, and a robot whose sensors have the faults that the offices leave out."""
