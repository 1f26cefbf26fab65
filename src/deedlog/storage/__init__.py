"""The SQLite and PostgreSQL back ends, the writer, masking and encryption. Other code sees only their ports."""
