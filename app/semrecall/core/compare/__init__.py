"""The classic measures, and how runs differ."""
