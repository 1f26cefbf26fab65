"""One reader for each format. None of them touches a store."""
