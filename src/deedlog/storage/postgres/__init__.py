"""The shared store: every tenant in one PostgreSQL database, ordered by a head row each."""
