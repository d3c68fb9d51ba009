"""Comparisons on real tables, each verdict held against its own table. `benchmarks.field` runs them."""

import json
import re
import zlib

import numpy as np

import prediction as pred
import twocultures as tc
import understanding as und
from twocultures.evidence.findings import called
from understanding.display import Interval
from understanding.display.rounding import show

_KINDS = {"number": 0.3, "positive": 0.2, "count": 0.2, "event": 0.22, "classes": 0.08}
_OTHER_METRICS = {"event": ["auc", "log_loss", "error"], "classes": ["log_loss", "error"]}
_MOST_ROWS = 3000


def case(table, seed, most_rows=None):
    """The arguments of one comparison such as an analyst might try; None if the table suits none."""
    rng = np.random.default_rng([seed, zlib.crc32(table.name.encode()), 1])
    kinds = rng.choice(list(_KINDS), len(_KINDS), replace=False, p=list(_KINDS.values()))
    kind, full = next(((k, formula) for k in kinds if (formula := table.formula(k, rng))), (None, None))
    if full is None:
        return None
    data, most = table.data, most_rows or _MOST_ROWS
    data = data.sample(most, random_state=seed).sort_index() if len(data) > most else data
    models, options = _rivals(kind, full, rng), {"family": "poisson"} if kind == "count" else {}
    groups = [name for name in table.factors if table.distinct(name) > 10 and name not in full.split("~")[0]]
    if groups and rng.random() < 0.25:
        options["groups"] = groups[0]
    if rng.random() < 0.2:
        options["metric"] = str(rng.choice(_OTHER_METRICS.get(kind, ["mae", "r2", "mse"])))
    if rng.random() < 0.2:
        options["missing"] = "impute"
    return models, data, pred.KFold(10, 2) if "forest" in models else None, options


def _rivals(kind, full, rng):
    left, right = full.split(" ~ ")
    terms = right.split(" + ")
    offsets = [term for term in terms if term.startswith("offset(")]
    models = {"full": full}
    if len(terms) - len(offsets) > 1:
        models["small"] = f"{left} ~ {' + '.join(terms[: (len(terms) - len(offsets)) // 2] + offsets)}"
    if kind == "positive":
        models["log"] = f"log({left}) ~ {right}"
    if kind == "count":
        models["negbin"] = und.Regression(full, family="negative_binomial")
    if not offsets and (rng.random() < 0.3 or len(models) == 1):
        models["forest"] = pred.Forest(full, trees=20)
    if kind == "number" and rng.random() < 0.3:
        models["ridge"] = und.Ridge(full)
    return models


def faults(study):
    """Whatever a comparison prints that cannot be so. It reads only the table and the text."""
    table, verdict, sign = study.table, study.verdict, study.scorer.sign
    json.loads(tc.to_json(study))
    if re.search(r"\b(nan|inf)\b", verdict):
        yield "prints nan or inf"
    yield from _impossible(table, study.scorer, table.loc[study.best, "risk"])
    perfect = study.scorer.bounds[sign < 0]
    ratio = (table["risk"] - perfect).abs() / max(abs(table.loc[study.best, "risk"] - perfect), 1e-300)
    for name, row in table.iterrows():
        is_tied = name in study.tied
        if is_tied and row["joint_lower"] > 0:
            yield f"{name} is tied, but its interval excludes zero"
        if is_tied and ratio[name] >= 2 and row["delta"]:
            yield f"{name} is tied at {ratio[name]:.1f} times the best risk"
        if not is_tied and not row["joint_lower"] > 0 and study.fits[name].converged and ratio[name] < 1.5:
            yield f"{name} is not tied, but its interval holds zero"
        if f"{called(name)} is far worse" in verdict and (is_tied or ratio[name] < 1.5):
            yield f"{name} is called far worse"
        if re.search(rf"{re.escape(called(name))} (is|are) tied with", verdict) and not is_tied:
            yield f"{name} is called tied"
        if found := re.search(
            rf"The gap is real[,:] [^.]*?\b{re.escape(called(name))},? is behind by (.*?\])", verdict
        ):
            shown = show(Interval(*row[["delta", "joint_lower", "joint_upper"]]))
            if found[1] != shown or not row["joint_lower"] > 0 or len(study.tied) > 1:
                yield f"the gap to {name} is called real, at {found[1]}, but the table has {shown}"
    if study.recommended is None:
        if "Recommended" in verdict or table.loc[study.best, "gain"] > 0.25:
            yield "the verdict and the gain disagree on whether any model is worth using"
    elif table.loc[study.recommended, "gain"] <= 0 and study.fits[study.recommended].terms:
        yield "the recommended model is no better than the baseline"
    if agreed := re.search(r"agree on (\w+)\.", verdict):
        ranked = table.dropna(subset="aic")
        if not np.allclose(
            ranked.loc[agreed[1], ["aic", "bic", "delta"]], ranked[["aic", "bic", "delta"]].min()
        ):
            yield "the criteria are said to agree, but do not"


def _impossible(table, scorer, best):
    low, high = scorer.bounds
    slack = 1e-9 * max(abs(best), 1)
    for column in ("risk", "delta", "joint"):
        lower, upper, middle = (
            table[f"{column}_lower"],
            table[f"{column}_upper"],
            table[column.replace("joint", "delta")],
        )
        scores = np.r_[lower, upper] if column == "risk" else best + scorer.sign * np.r_[lower, upper]
        if not ((lower <= middle) & (middle <= upper)).all() or not (
            low - slack <= scores.min() <= scores.max() <= high + slack
        ):
            yield f"an impossible bound in {column}"
