"""A predictor that gives the response away, alone or with its twins."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import rankdata

from prediction.scoring.contributions import size_of_error
from twocultures.evidence.base import Evidence
from twocultures.evidence.findings import Finding
from twocultures.evidence.trials import Trial
from understanding.arrays import Floats
from understanding.data.columns import Factor
from understanding.display import Percent
from understanding.errors import listing

# The share of the response's variance that one predictor may leave before it is suspected.
_SUSPECT, _GIVEN_AWAY = 0.1, 0.02
# The rank correlation from which one column can stand in for another.
_TWINS = 0.95
_MOST_ROWS = 20_000


def leak(study: Evidence, predictors: Sequence[str], times: Sequence[str]) -> Iterator[Finding]:
    """One predictor that tells nearly all, and leaves the others nothing to add. The `times` are no suspects."""
    data, best = study.experiment.data, study.risks[study.featured]
    observed, by_class = best.table.observed, best.table.predicted.ndim == 3
    spread = 1 - np.sum((np.bincount(observed.astype(int)) / len(data)) ** 2) if by_class else observed.var()
    used = study.experiment.models[study.featured].parse(data).predictors
    suspects = [name for name in predictors if name in used and name not in times]
    if len(data) < 30 or not spread or not suspects:
        return
    left = best.score("brier" if by_class else "mse") / spread
    if left > 1.5 * _SUSPECT:
        return
    shuffle = np.random.default_rng(study.seed).permutation(len(data))
    some = shuffle[:_MOST_ROWS]

    def values(name: str) -> Floats:
        column = data[name]
        return (column.codes if isinstance(column, Factor) else column)[some].astype(float)

    def left_by(name: str) -> float:
        """Rice's estimate, from the responses of rows that are neighbours in the column."""
        steps = np.diff(observed[some][np.argsort(values(name), kind="stable")])
        return float(np.mean(steps != 0 if by_class else steps**2 / 2) / spread)

    unexplained = {name: left_by(name) for name in suspects}
    name = min(unexplained, key=unexplained.__getitem__)
    alone = unexplained[name]
    # Where time itself tells as much, any column with a trend does.
    if alone > min(_SUSPECT, max(1.5 * left, _GIVEN_AWAY / 2), *(left_by(time) / 2 for time in times)):
        return
    twins = [
        other
        for other, own in unexplained.items()
        if other != name and own <= max(2 * alone, _GIVEN_AWAY)
        if own <= _GIVEN_AWAY
        or abs(np.corrcoef(rankdata([values(name), values(other)], axis=1))[0, 1]) >= _TWINS
    ]
    columns = (name, *twins)
    if not (trial := Trial.of(study, data.assign({column: data[column][shuffle] for column in columns}))):
        return
    seeing, blind, mean = (
        size_of_error(score, study.scorer)
        for score in (best.estimate, trial.after[study.featured].estimate, study.baseline)
    )
    # A strong cause among useless predictors is no leak, and nor is one of several measures of one size.
    if 1.5 * seeing < blind and (alone <= _GIVEN_AWAY or blind < 0.95 * mean):
        them = "them" if twins else "it"
        parts = [
            *(
                f"Alone, {name} explains ",
                Percent(1 - alone),
                f" of the variance of {best.table.target.name}",
            ),
            f", and {listing(twins)} nearly as much. " if twins else ". ",
            *(f"With {them} shuffled, ", *trial.effect(study.featured)),
            f"Drop {them} if {'they are' if twins else 'it is'} not known before the response is.",
        ]
        yield trial.finding("leak", parts, columns, "", explained=1 - alone)
