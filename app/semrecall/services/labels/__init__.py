"""Reading, buying, importing and moving labels."""
