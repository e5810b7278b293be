"""The recalls and the agreement of a dataset."""
