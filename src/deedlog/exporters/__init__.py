"""Writing a memory out. Each format gives pieces of text as it reads, so that nothing is held whole."""
