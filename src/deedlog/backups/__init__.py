"""Backups that are verified as artifacts, and loading one into a new log."""
