"""Plans, and the splits of rows that they make."""
