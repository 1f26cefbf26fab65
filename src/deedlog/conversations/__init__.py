"""Writing to conversations, and what is built on their history: pages, forks, streams and context."""
