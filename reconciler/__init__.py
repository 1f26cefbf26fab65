"""The reconciler: compares conversations, runs and business records with each other and with the providers.

It cannot reach the code that performs effects.
"""
