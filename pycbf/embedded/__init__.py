"""A private PostgreSQL with pgvector, for users who have no server."""
