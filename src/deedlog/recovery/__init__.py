"""Noticing that a store has gone back in time, and keeping effects from being repeated after it."""
