"""Trying judges before they are paid for a whole dataset."""
