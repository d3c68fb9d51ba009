"""Means, contrasts and multiple imputation on real tables: ``python -m benchmarks.field_contrasts TABLES SEED``.

Means over the rows must be the average of `predict`. With a fifth of two predictors' values taken out at random, the
pooled coefficients should stay within a few errors of the full table's; those that do not are listed.
"""

import sys
from collections import Counter
from functools import partial

import numpy as np

import understanding as und
from benchmarks import real_tables
from benchmarks.field import Fault, _attempt

RESPONSES = ("number", "log", "event", "count", "classes", "ordered", "trials")
MOST_ROWS = 1500


def _contrasts(fit, data):
    name = fit.design.formula.variables[0].columns[0]
    for over in ("grid", "rows"):
        means = fit.means(name, over=over)
        table = fit.contrasts(name, method="control", over=over) if len(means.index.unique(-1)) > 1 else means
        if "nan" in f"{means} {table}".lower().split() or (table["lower"] > table["upper"]).any():
            raise Fault(f"prints nan, or has an impossible interval\n{table}")
    str(fit.anova(type=3, nonlinear=True))
    value, rows = means.index.get_level_values(-1)[0], data.loc[fit.design.data.index]
    if (
        fit.problems
        or fit.design.weights is not None
        or "median" in means.heading
        or "geometric" in means.heading
    ):
        return
    expected, found = np.ravel(fit.predict(rows.assign(**{name: value})).mean())[0], means["estimate"].iloc[0]
    if np.isfinite(found) and not np.isclose(found, expected, rtol=1e-7):
        raise Fault(f"the mean over the rows is {found}, but predictions average {expected}")


def _imputation(fit, data, rng):
    rows, names = data.loc[fit.design.data.index], rng.permutation(fit.design.formula.predictors)[:2]
    rows = rows.assign(**{name: rows[name].mask(rng.random(len(rows)) < 0.2) for name in names})
    pooled = und.MultiplyImputed(fit.model, 4, iterations=5).fit(rows)
    str(pooled), str(pooled.effects()), str(pooled.anova())
    if not np.isfinite(pooled.predict(rows, unseen="average")).all(axis=None):
        raise Fault("a row with gaps has no prediction")
    terms = pooled.coefficients.filter(regex=r"^(?!Intercept|.*(ns|bs|poly|scale)\()", axis=0)
    gaps = ((terms["estimate"] - fit.coefficients["estimate"]) / terms["std_error"]).abs()
    return f"{gaps.idxmax()} is {gaps.max():.1f} errors off" if gaps.max() > 3 else ""


def _examine(model, data, rng):
    try:
        fit = model.fit(data)
        _contrasts(fit, data)
        return "passed", _imputation(fit, data, rng), False
    except und.TwoCulturesError as error:
        return "refused", str(error), False


if __name__ == "__main__":
    count, seed = map(int, sys.argv[1:])
    rng, counts = np.random.default_rng(seed), Counter()
    for name in real_tables.draw(count, rng, 0):
        table, response = real_tables.Table.load(*name), rng.choice(RESPONSES)
        if (formula := table.formula(response, rng, False)) is None:
            continue
        model = und.Regression(formula, family="negative_binomial" if response == "count" else None)
        data = table.data.sample(min(MOST_ROWS, len(table.data)), random_state=seed).reset_index(drop=True)
        outcome = _attempt(f"{table.name}: {formula}", partial(_examine, model, data, rng), False)
        counts[outcome.status] += 1
        if outcome.detail:
            print(f"{outcome.status} {outcome.case}\n    {outcome.detail[:400]}", flush=True)
    print(dict(counts))
    sys.exit(int(counts["fault"] > 0))
