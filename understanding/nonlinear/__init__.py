"""Least squares for an expression of columns and parameters."""
