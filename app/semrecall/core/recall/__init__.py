"""Recall, Semantic Recall and Tolerant Recall of a run against its truth."""
