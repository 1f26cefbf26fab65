"""Putting transcripts into a memory, so that doing it again adds only what is new.

Imports keep no record. What is new is found by comparing with the log, which is also how a killed one resumes.
"""
