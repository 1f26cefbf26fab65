"""Finding what was said and what is known: facts, the search index and ranking."""
