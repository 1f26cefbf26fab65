"""One loader for each kind of transcript. A loader appends only what the log lacks.

An import keeps no record of its progress. It compares the file with the log, which is also how a killed one resumes.
"""
