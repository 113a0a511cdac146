"""A recommender that lives in PostgreSQL."""
