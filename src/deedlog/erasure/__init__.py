"""Forgetting: from the log, its files, its views and its archives."""
