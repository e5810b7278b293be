"""The search for an index's cheapest setting."""
