"""Likelihood and cross-validated risk for the same models, on the same rows and folds."""

from twocultures.comparison.result import Comparison
from twocultures.comparison.running import compare
from twocultures.evidence.findings import Finding

__all__ = ["Comparison", "Finding", "compare"]
