"""One reader for each file format. No reader touches a store.

A reader of JSON has `recognises(value)` and `read(records)`, and is listed in `detection`.
"""
