"""One file for each kind of index that can be tuned."""
