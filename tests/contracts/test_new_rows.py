"""Every model gives the distribution of a new row."""

import numpy as np
from contracts.test_every_model import every_model, fitted, sample
from numpy.testing import assert_allclose

import prediction as pred
from benchmarks.field import require_distribution

NEW = sample(40)


@every_model
def test_a_fit_has_a_distribution_and_intervals_that_hold_new_rows(index):
    fit = fitted(index)
    if fit.target.outcome == "survival":
        return
    require_distribution(fit, NEW.head(5))
    # Some new rows lie where an inverse link has no finite mean.
    new = NEW[np.isfinite(fit.predict(NEW).to_numpy().reshape(len(NEW), -1)[:, 0])]
    risk, found = pred.evaluate(fit, new), fit.distribution(new)
    assert_allclose(risk.score("log_score"), -np.mean(found.log_density(risk.table.observed)))
    if fit.target.outcome == "number":
        assert risk.score("coverage") > 0.8
