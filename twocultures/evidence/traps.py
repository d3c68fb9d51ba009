"""Traps in the data, which make a comparison answer another question than the one that was meant."""

from collections.abc import Iterator

from prediction.splitting.times import time_columns
from twocultures.evidence.base import Evidence
from twocultures.evidence.coding import coding_traps
from twocultures.evidence.findings import Finding
from twocultures.evidence.leaks import leak
from twocultures.evidence.order import time_order
from twocultures.evidence.related import related_rows


def find_traps(study: Evidence) -> Iterator[Finding]:
    data = study.experiment.data
    formulas = {name: model.parse(data) for name, model in study.experiment.models.items()}
    predictors = list(dict.fromkeys(name for formula in formulas.values() for name in formula.predictors))
    response = [name for name in formulas[study.best].response.columns if name not in predictors]
    times = [name for name in time_columns(data) if name not in response]
    yield from coding_traps(study, formulas)
    # Groups or an order in time say that the user has chosen the question.
    # The cases of a frequency table are copies by design.
    if predictors and data.units is None and not data.in_time_order and data.cells is None:
        yield from related_rows(study, predictors, response, times)
    if times:
        yield from time_order(study, sorted(times, key=lambda name: name not in predictors))
    if len(predictors) > 1:
        exposures = {
            name for formula in formulas.values() for offset in formula.offsets for name in offset.columns
        }
        yield from leak(study, [name for name in predictors if name not in exposures], times)
