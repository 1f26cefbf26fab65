"""Compares the ledgers with each other and with providers. It cannot reach the code that performs effects."""
