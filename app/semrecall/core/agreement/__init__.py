"""How far raters agree: in pairs, as a panel, and query by query."""
