"""Likelihoods, their links, and the distributions that they predict."""
