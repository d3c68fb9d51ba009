"""The held-out table, and the metrics and intervals that are functions of it."""
