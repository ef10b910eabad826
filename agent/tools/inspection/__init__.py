"""Saying what a log, take, survey or bundle holds."""
