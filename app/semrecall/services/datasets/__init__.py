"""Datasets, with their panels and stored runs."""
