"""Version 1 of the JSON gives a result's attributes of certain names. Each must be declared."""

import json

import pandas as pd

import prediction as pred
import twocultures as tc
import understanding as und
from twocultures.report.exports import EXPORTS
from understanding.display import Described
from understanding.fits import Fit

VALUES = {"recommended", "best", "verdict", "metric", "estimate", "lower", "upper", "auc", "formula"}
VALUES |= {"n", "df", "loglik", "aic", "bic", "deviance", "r2", "adj_r2", "sigma"}
TABLES = {"table", "coefficients", "steps", "eigenvalues", "test_table", "risk"}
# Attributes that share a name with a key, but hold neither a value nor the main table.
OTHERWISE = {"Risk": {"table"}, "SearchFit": {"steps"}, "Searched": {"steps"}}
OTHERWISE |= {"ShrinkageFit": {"estimate"}}


def kinds(parent):
    for kind in parent.__subclasses__():
        yield kind
        yield from kinds(kind)


def test_every_result_declares_what_the_format_promises():
    for kind in kinds(Described):
        if kind.__module__.split(".")[0] in ("understanding", "prediction", "twocultures"):
            own = {*vars(kind), *kind.__annotations__} & (VALUES | TABLES)
            declared = {name for parent in kind.__mro__ for name in EXPORTS.get(parent, ())}
            declared |= {"formula"} if issubclass(kind, Fit) else set()
            assert own - declared == OTHERWISE.get(kind.__name__, set()), kind


def test_a_wrapped_fit_gives_what_it_forwards():
    data = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [1.0, 3, 2, 4]})
    record = json.loads(tc.to_json(pred.Imputed(und.Regression("y ~ x")).fit(data)))
    assert round(record["r2"], 12) == 0.64
    assert [row["term"] for row in record["table"]] == ["Intercept", "x"]
