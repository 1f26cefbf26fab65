"""The only code that appends: it encodes bodies, applies keys, and retries on a version conflict."""
