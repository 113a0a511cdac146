"""All reading and writing of a recommender in the database."""
