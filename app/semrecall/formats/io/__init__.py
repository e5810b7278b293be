"""What every format builds on: files, rows with their places, and the names of columns."""
