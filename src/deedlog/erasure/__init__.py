"""Erasure: forgetting content from the log, its files, its views, its archives and its backups."""
