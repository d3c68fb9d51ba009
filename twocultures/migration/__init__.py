"""Pickles of release 0.1.0, turned into saved models."""
