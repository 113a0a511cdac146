"""Vectors and histories to rankings. Nothing here touches a database."""
