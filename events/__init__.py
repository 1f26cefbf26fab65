"""The event model, its encoding and hashing, and the ports that stores implement."""
