"""Saved models: a fit as a file of plain data, which later releases open."""
