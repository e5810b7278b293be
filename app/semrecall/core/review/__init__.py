"""What a sample of pairs, graded by people or judged again, says about the judges."""
