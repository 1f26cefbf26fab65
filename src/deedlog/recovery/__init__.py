"""Witnesses, which notice that a store has gone back in time, and backups, restores and signed evidence."""
