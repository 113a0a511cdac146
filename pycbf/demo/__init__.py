"""A recommender to try: films, in a schema of their own."""
