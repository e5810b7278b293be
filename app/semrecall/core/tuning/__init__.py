"""What a tuning study's trials show: its picks, their cross-validation and the savings."""
