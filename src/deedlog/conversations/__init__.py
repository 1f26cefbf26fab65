"""Conversations: writing to them, and their pages, forks, streamed replies and contexts."""
