"""The specification of a PLS path model."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from understanding.arrays import Bools, Floats
from understanding.data.dataset import Data, Dataset
from understanding.design import Design
from understanding.design.batch import unusable_rows
from understanding.design.weights import MOST_CASES
from understanding.docstrings import documented
from understanding.errors import (
    DataError,
    FormulaError,
    OptionError,
    TwoCulturesWarning,
    counted,
    nearest,
    require_choice,
    require_whole,
)
from understanding.formula import Encoding, Formula, Functions, Predictors, parse, quote
from understanding.inference.robust import count_groups
from understanding.model import Model
from understanding.paths.algorithm import SCHEMES, Structure, correlations_of, solve
from understanding.paths.diagram import Blocks, Diagram, Paths
from understanding.paths.fit import Measurement, PathFit, indicator_values

MOST_INDICATORS = 200
MOST_REPLICATES = 100_000
_SAME_SCORE = 0.9999


@documented
@dataclass(frozen=True)
class PathModel(Model):
    """Partial least squares path modelling (PLS-SEM): blocks of indicators, and paths between their scores.

    As a model of prediction, its response is the mean of the outcome block's indicators, or the one `indicator`.

    Parameters
    ----------
    paths : str, list or dict
        Statements such as ``"loyalty ~ image + value"`` or ``"image -> value"``, parted by lines or ``;``. A list may
        also hold (from, to) pairs, and a dict gives each block's sources. As in lavaan, the text may define the blocks
        too: ``"image =~ x1 + x2"`` is reflective, and ``"value <~ x3 + x4"`` formative.
    blocks : dict, optional
        Each block's indicators: a list of columns, or the right side of a formula. A factor gives its dummies.
    formative : list of str, default ()
        The blocks that their indicators form (mode B). The others are reflective (mode A).
    scheme : {"path", "centroid", "factorial"}, default "path"
        How neighbouring scores are weighted while the scores are estimated.
    outcome : str, optional
        The block that is predicted; by default the one at the end of the longest chain of paths.
    indicator : str, optional
        The one indicator of that block to take as the response.
    predict_from : {"direct", "earliest"}, default "direct"
        Whose indicators a prediction reads: the blocks with a path to the outcome, or those that start its chains.
    replicates : int, default 999
        Bootstrap resamples for the intervals.
    groups : str, optional
        A column whose rows belong together, and are resampled together.
    weights : str, optional
        The name of a column that weights the correlations.
    weights_are
    functions
    family : {"gaussian"}, default "gaussian"
        No other is offered.

    Examples
    --------
    >>> blocks = {"school": ["Examination", "Education"], "farms": ["Agriculture"], "births": ["Fertility"]}
    >>> fit = und.PathModel("school ~ farms; births ~ school + farms", blocks).fit(tc.datasets.load("swiss"))
    >>> fit.coefficients["estimate"].round(2)
    farms -> school    -0.72
    farms -> births    -0.33
    school -> births   -0.95
    Name: estimate, dtype: float64
    """

    paths: Paths
    blocks: Blocks | None = None
    _: KW_ONLY
    formative: Sequence[str] = ()
    scheme: str = "path"
    outcome: str | None = None
    indicator: str | None = None
    predict_from: str = "direct"
    replicates: int = 999
    groups: str | None = None
    weights: str | None = None
    weights_are: str | None = None
    functions: Functions | None = None
    family: str = "gaussian"

    has_terms = False

    def __post_init__(self) -> None:
        formative = [self.formative] if isinstance(self.formative, str) else self.formative
        object.__setattr__(self, "formative", tuple(formative))
        if isinstance(self.blocks, Mapping):
            blocks = {
                k: v if isinstance(v, str) or not np.ndim(v) else tuple(v) for k, v in self.blocks.items()
            }
            object.__setattr__(self, "blocks", blocks)
        require_choice("scheme", self.scheme, SCHEMES)
        require_choice("predict_from", self.predict_from, ("direct", "earliest"))
        require_choice("family for a path model", self.family, ("gaussian",))
        require_whole("replicates", self.replicates, 39)
        if self.replicates > MOST_REPLICATES:
            raise OptionError(f"replicates can be at most {MOST_REPLICATES:,}.")
        targets = [name for name, sources in self.diagram.sources.items() if sources]
        if self.outcome_block not in targets:
            raise OptionError(
                f"The outcome must be a block that a path reaches. {nearest(self.outcome, targets)}"
            )
        terms = self.diagram.terms[self.outcome_block]
        if self.indicator is not None and not self._response_terms:
            raise OptionError(
                f"{self.outcome_block} has no indicator {self.indicator!r}. {nearest(self.indicator, terms)}"
            )
        super().__post_init__()

    @cached_property
    def diagram(self) -> Diagram:
        return Diagram.read(self.paths, self.blocks, self.formative)

    @property
    def outcome_block(self) -> str:
        return self.diagram.last if self.outcome is None else self.outcome

    @property
    def source_blocks(self) -> list[str]:
        """Those whose indicators a prediction reads."""
        diagram, outcome = self.diagram, self.outcome_block
        return list(diagram.sources[outcome]) if self.predict_from == "direct" else diagram.earliest(outcome)

    @property
    def _response_terms(self) -> list[str]:
        terms, chosen = self.diagram.terms[self.outcome_block], self.indicator
        return [term for term in terms if chosen is None or term in (chosen, quote(str(chosen)))]

    @property
    def formula(self) -> str:
        """The plain regression with the same response and predictors."""
        own = self._response_terms
        response = own[0] if len(own) == 1 else f"I(({' + '.join(own)}) / {len(own)})"
        terms = dict.fromkeys(term for name in self.source_blocks for term in self.diagram.terms[name])
        return f"{response} ~ {' + '.join(terms)}"

    @property
    def event(self) -> None:
        return None

    @property
    def label(self) -> str:
        outcome = self.outcome_block
        return f"PathModel({self.indicator or outcome} ~ {' + '.join(self.diagram.sources[outcome])})"

    @property
    def grouping(self) -> str | None:
        return self.groups

    def _formulas(self, data: Dataset) -> dict[str, Formula]:
        """Each block's terms, as a formula without a response."""
        stand_in, formulas = "__block__", {}
        header = data.having(names=(*data.names, stand_in))
        for name, terms in self.diagram.terms.items():
            formula = parse(f"{stand_in} ~ {' + '.join(terms)}", header)
            if (
                formula.offsets
                or formula.special_terms
                or formula.dotted
                or not (formula.intercept and formula.terms)
            ):
                raise FormulaError(f"The block {name!r} can hold only columns and functions of them.")
            formulas[name] = formula
        return formulas

    def unusable(self, data: Dataset, *, predictors: bool = True) -> dict[str, Bools]:
        formulas = self._formulas(data)
        read = {column for name in self.source_blocks for column in formulas[name].predictors}
        for column in (column for column in formulas[self.outcome_block].predictors if column in read):
            raise FormulaError(
                f"{column} measures both the outcome and a block that predicts it. Keep it in one."
            )
        others = [
            column for formula in formulas.values() for column in formula.predictors if column not in read
        ]
        return super().unusable(data, predictors=predictors) | unusable_rows(data, others)

    def fit(self, data: Data, *, seed: int = 0) -> PathFit:
        require_whole("seed", seed, 0)
        design, diagram = self.design(data), self.diagram
        if self.groups is not None and not design.resampled and count_groups(design, self.groups) < 2:
            raise DataError(
                f"A bootstrap of groups needs at least 2, but {self.groups!r} has 1. Leave out groups=."
            )
        if design.counts is not None:
            raise OptionError(f"A path model takes a frequency table of up to {MOST_CASES:,} cases.")
        blocks = {
            name: self._learn(name, formula, design) for name, formula in self._formulas(design.data).items()
        }
        encodings = {name: block.encoding for name, block in blocks.items()}
        sizes = [encoding.width - 1 for encoding in encodings.values()]
        if sum(sizes) > MOST_INDICATORS:
            raise DataError(f"The blocks have {sum(sizes):,} indicators; the limit is {MOST_INDICATORS}.")
        formative = np.array([name in diagram.formative for name in diagram.names])
        if design.n <= (needed := 1 + max(*(sizes * formative), *diagram.arrows.sum(axis=0))):
            raise DataError(f"These blocks and paths need more than {needed} rows, but there are {design.n}.")
        means, spreads, correlations = correlations_of(indicator_values(blocks.values()), design.unit_weights)
        members = np.repeat(np.eye(len(sizes), dtype=bool), sizes, axis=0)
        measurement = Measurement(encodings, means, spreads, correlations)
        if not design.resampled and not spreads.all():
            block, name = measurement.names[np.argmin(spreads)]
            raise DataError(
                f"{name} is constant in these {counted(design.n, 'row')}, so it cannot measure {block}."
            )
        structure = Structure(members, diagram.arrows, formative, self.scheme)
        solution = solve(structure, correlations[None]).sample(0)
        response = np.array([block == self.outcome_block for block, _ in measurement.names], dtype=float)
        response[response > 0] = np.isin(diagram.terms[self.outcome_block], self._response_terms)
        fit = PathFit(self, design, measurement, structure, solution, response / response.sum(), seed)
        if not design.resampled and not fit.converged:
            _refuse_overlap(diagram.names, members, correlations, solution.correlations)
            warnings.warn(f"{self.label}: {fit.problems[0]}", TwoCulturesWarning, stacklevel=2)
        return fit

    def _learn(self, name: str, formula: Formula, design: Design) -> Predictors:
        known = design.encoding.evaluate.memory
        block = Encoding.learn(
            replace(formula, response=design.formula.response), design.data, self.functions, known
        )
        block.encoding.require_squarable()
        for variable, levels in block.encoding.factors.items():
            if name == self.outcome_block or (len(levels.levels) > 2 and name not in self.diagram.formative):
                raise DataError(
                    f"{variable} is a factor, which cannot be a measure of {name}. Give its levels numbers; or if it "
                    "is a cause, put it in a formative block."
                )
        if block.encoding.width < 2:
            raise DataError(f"The block {name!r} has no indicator that varies in these rows.")
        if name == self.outcome_block and block.encoding.width - 1 != len(self.diagram.terms[name]):
            raise FormulaError(f"Each indicator of the outcome {name!r} must be one number for each row.")
        return block


def _refuse_overlap(names: Sequence[str], members: Bools, correlations: Floats, of_scores: Floats) -> None:
    """Two blocks that can have the same score leave their weights nothing to settle on."""

    def rank(own: Bools) -> int:
        return int(np.linalg.matrix_rank(correlations[np.ix_(own, own)], 1e-10, hermitian=True))

    for (first, own), (second, other) in combinations(zip(names, members.T, strict=True), 2):
        if rank(own | other) < rank(own) + rank(other):
            raise DataError(
                f"The weights do not settle, since the blocks {first!r} and {second!r} overlap exactly, as when "
                "one has a factor that is nested in the other's. Merge them, or leave such an indicator out."
            )
    others = np.abs(np.triu(of_scores, 1))
    if others.max() > _SAME_SCORE:
        first, second = (names[k] for k in divmod(int(others.argmax()), len(others)))
        raise DataError(
            f"The weights do not settle, since the scores of {first!r} and {second!r} have a correlation above "
            f"{_SAME_SCORE}. Merge those blocks, or take logs of very skewed indicators."
        )
