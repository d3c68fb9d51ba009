"""Fitting models on the folds of an experiment."""
