"""The jobs: each reads through `store`, computes, and publishes in one transaction."""
