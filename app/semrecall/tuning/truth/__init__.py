"""The exact neighbors, from files of vectors or texts, or from a pgvector table."""
