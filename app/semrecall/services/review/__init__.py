"""Human review of the judges' labels."""
