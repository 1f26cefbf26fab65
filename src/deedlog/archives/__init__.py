"""Copying bodies to an archive, and purging only what was read back from it."""
