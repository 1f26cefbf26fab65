"""Runs, steps, approvals and effects: the only code that can call a function that acts on the world."""
