"""Results as tables, for terminals, notebooks and pages. `printing` says which prints how."""
