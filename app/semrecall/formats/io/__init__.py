"""What every format builds on: files, and rows with their places."""
