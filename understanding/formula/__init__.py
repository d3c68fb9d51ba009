"""From a formula's text to a matrix: parsing, restricted evaluation, levels and contrasts."""

from understanding.formula.encoding import Encoding, Predictors, Unseen
from understanding.formula.functions import Functions, Learned
from understanding.formula.parsing import parse
from understanding.formula.spelling import quote
from understanding.formula.terms import Formula, Term, Variable

__all__ = [
    "Encoding",
    "Formula",
    "Functions",
    "Learned",
    "Predictors",
    "Term",
    "Unseen",
    "Variable",
    "parse",
    "quote",
]
