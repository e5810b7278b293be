"""Datasets, with their candidates, raters, imported labels, reviews and runs."""
