"""Errors, tests and intervals at a maximum of the likelihood."""
