"""Turns whatever callers hold into runs, labels and candidates: dictionaries, arrays, paths."""
