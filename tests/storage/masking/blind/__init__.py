"""Texts with and without secrets, written by a model that had not seen the rules, and split in half at random.

The rules were extended for the tuning halves. The held-out halves are for the benchmark alone: a rule that is written
for one of their texts spoils the figure.
"""
