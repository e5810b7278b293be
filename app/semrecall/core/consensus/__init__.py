"""From every rater's grades to one verdict for each candidate."""
