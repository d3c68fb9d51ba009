"""SQL, run by SQLite and by DuckDB, against `predict`."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from numpy.testing import assert_allclose

import prediction as pred
import twocultures as tc
import understanding as und
from tests.contracts.test_every_model import DATA, MODELS, every_model, fitted

LEVELS = ["it's", 'say "hi"', "x'); DROP TABLE t; --", "back\\slash", "é 100%"]
NAME = 'od"d `; name'


def sample(n, seed, stretch=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n) * stretch
    data = pd.DataFrame(
        {"x": x, NAME: rng.uniform(1 / stretch, 2 + stretch, n), "select": rng.choice(LEVELS, n)}
    )
    data = data.assign(k=rng.integers(1, 6, n), flag=rng.random(n) < 0.4)
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 20_000, n), "h")
    data["y"] = np.exp(np.sin(2 * x) + 0.2 * data.k + (data["select"] == LEVELS[0]) + rng.normal(0, 0.2, n))
    return data.assign(
        b=rng.logistic(size=n) < x, c=np.digitize(x + rng.logistic(size=n), [-1, 1]).astype(str)
    )


TRAINING, NEW = sample(300, 1), sample(60, 2, stretch=3)
NEW.loc[0, "x"], NEW.loc[1, "select"], NEW.loc[2, "select"], NEW.loc[3, "day"] = np.nan, None, "unseen", None
ODD = f"Q({NAME!r})"


def run(dialect, expression, data):
    query = f"SELECT {expression} FROM t"
    if dialect == "duckdb":
        rows = duckdb.connect(config={"threads": 1}).register("t", data).execute(query).fetchall()
    else:
        data.to_sql("t", connection := sqlite3.connect(":memory:"), index=False)
        rows = connection.execute(query).fetchall()
        connection.close()
    return np.array(rows, dtype=float)[:, 0]


def assert_agrees(fit, new, dialects=("sqlite", "duckdb")):
    expected = fit.predict(new, unseen="average")
    for of in fit.target.classes[::2] if fit.target.outcome == "classes" else [None]:
        for dialect in dialects:
            found = run(dialect, tc.to_sql(fit, dialect, of=of, unseen="average"), new)
            assert_allclose(found, expected if of is None else expected[of], rtol=1e-9, atol=1e-12)


@every_model
def test_every_model_agrees_or_says_that_it_has_no_sql(index):
    model, fit = MODELS[index], fitted(index)
    if (
        type(model).__name__ in ("Learner", "SVM", "NeuralNet", "PathModel")
        or "MNLogit" in model.label
        or "Surv" in model.formula
        or (isinstance(model, und.BayesianRidge) and "|" in model.formula)
    ):
        with pytest.raises(und.OptionError, match="has no SQL"):
            tc.to_sql(fit, of=fit.target.classes[0] if fit.target.outcome == "classes" else None)
        return
    has_integral = isinstance(model, und.Mixed) and fit.link.name == "logit"
    new = DATA.assign(x=DATA.x.mask(DATA.z < 1.1), g=DATA.g.mask(DATA.z > 2.9 + has_integral, "new"))
    assert_agrees(fit, new.dropna() if isinstance(model, und.MultiplyImputed) else new, ["sqlite"])


@pytest.mark.parametrize(
    "model",
    [
        und.Regression(f"log(y) ~ ns(x, df=4) * select + bs({ODD}, df=5) + poly(k, 3) + day + flag"),
        und.Regression("sqrt(y + 1) ~ cr(x, df=4, constraints='center') + C(select, Sum):scale(k) + C(k)"),
        und.Regression("y ~ cc(x, df=4, constraints='center') + bs(k, df=3, degree=1):poly(x, 2, raw=True)"),
        und.Regression(
            "I(1 / y) ~ I(k / 2) + I(k % 2) + I(k // 3) + round(x, 1) + clip(x, -1, None) + tanh(x)"
        ),
        und.Regression(
            "y ~ I((x > 0.1) & ~flag) + I(select in [\"it's\", 'é 100%']) + where(k == 2, 'a', 'b')"
        ),
        und.Regression(f"k ~ hinge(x - 1) + offset(log({ODD}))", family="poisson"),
        und.Regression("b ~ x + select", link="probit"),
        und.Regression("I(b | (k == 5)) ~ x + C(k)"),
        und.Regression("c ~ x + select", family="ordinal", link="probit"),
        und.Regression("c ~ x * select"),
        und.Regression("I(k - 1) ~ x", family="poisson", zero_inflation="~ select"),
        und.Regression("I((k - 1) ** 2) ~ x + flag", family="negative_binomial", hurdle="~ x"),
        und.Regression("y ~ x", family="gamma", dispersion="~ k"),
        und.Absorbed("y ~ x + absorb(select):absorb(flag) + absorb(k)"),
        und.Mixed("k ~ x + (1 + x | select) + (1 | flag)", family="poisson"),
        und.Additive("y ~ s(x, k=4):flag + flag + select"),
        pred.MARS("log(y) ~ x + select + k + day", degree=2),
        pred.Tree("y ~ x + select + day + flag", complexity=0, min_leaf=1),
        pred.Tree("c ~ x + select"),
        pred.Forest("b ~ x + select + ns(k, df=2)", trees=3),
        pred.Boosting("b ~ x + select", rounds=3),
        pred.Boosting("log(y) ~ C(k) + x", rounds=3, min_leaf=90),
        pred.Boosting("c ~ x + select", rounds=3),
        pred.Boosting(f"k ~ x + offset(log({ODD}))", family="poisson", rounds=3),
        pred.Imputed(pred.Tree("y ~ x + select", complexity=0, min_leaf=1)),
        pred.Imputed(pred.Boosting("b ~ x + select", rounds=3)),
        und.Additive(f"y ~ te(x, {ODD}, k=3) + ti(x, k, k=3)"),
        pred.Imputed(pred.Committee(["y ~ x + select", pred.Tree("y ~ x + k")])),
    ],
    ids=lambda model: model.label[:40],
)
def test_quotes_gaps_and_values_beyond_the_knots(model):
    data = TRAINING.assign(c="class " + TRAINING.c) if model.family is None else TRAINING.astype({"c": int})
    assert_agrees(model.fit(data.assign(x=data.x.mask(data.index < 20))), NEW)


READABLE = [
    'lspline(clip(fill(x, 0.5), -2, 2), [-1, 1]) + is_missing(x) + pool(fill(select, "none"), ["it\'s", "none"])',
    'fill(ns(x, df=3), 0) * fill(select, "none") + fill(cut(x, [-1, 0.5]), "none"):flag + pool(k, [1, 4], 2)',
    'fill(k, "none") + I(fill(k, "none") == 2):fill(x, 0) + is_missing(select) + fill(x > 0, TRUE)',
    'month(day) + weekday(day) + hour(day) + year(day) + day(day) + day_of_year(day) + cycle(day, "year", k=2)',
    'fill(quarter(day), "Q1") + lspline(fill(day, date("2021-01-01")), [date("2020-06-01")]) + fill(cycle(x, 3), 0)',
    'lspline(x, [-1, 0, 1], flat=True) * dummy(fill(k, "none"), 1, [2, "none"]) + lspline(x, [0.5, 2], flat=True)'
    ' + dummy(weekday(day), ["Sat", "Sun"]):dummy(flag, TRUE) + dummy(select, "é 100%") + dummy(hour(day), [3, 4])',
]


@pytest.mark.parametrize(
    "model",
    [
        *(und.Regression(f"y ~ {terms}") for terms in READABLE),
        und.Mixed('y ~ fill(x, 0) + (1 | fill(select, "none")) + (1 | fill(k, "none"))'),
        pred.Imputed(
            pred.Committee(["y ~ x + is_missing(k)", pred.Tree('y ~ fill(k, "none") + weekday(day)')])
        ),
    ],
    ids=lambda model: model.label[:40],
)
def test_filled_values_pools_and_dates_survive_saving(model, tmp_path):
    data, new = (own.assign(k=own.k.mask(own.index % 7 == 4)) for own in (TRAINING, NEW))
    data = data.assign(x=data.x.mask(data.index < 20), select=data["select"].mask(data.index % 9 == 0))
    fit = model.fit(data)
    saved = tc.load(tc.save(fit, tmp_path / "model.tcmodel", risk=False, allow_private=True))
    assert_allclose(saved.predict(new, unseen="average"), fit.predict(new, unseen="average"))
    assert_agrees(saved, new)


def test_calendar_parts_are_right_in_every_century():
    days = pd.Timestamp("1895-01-01") + pd.to_timedelta(np.arange(0, 210 * 8766, 311), "h")
    new = pd.DataFrame({"day": [*days, *pd.to_datetime(["1900-03-01", "2000-02-29", "2100-12-31"])]})
    assert_agrees(und.fit(f"y ~ {READABLE[3]}", TRAINING), new)


def test_a_time_zone_is_refused_by_name():
    data = TRAINING.assign(day=TRAINING.day.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"))
    with pytest.raises(und.OptionError, match="Europe/Paris"):
        tc.to_sql(und.fit("y ~ hour(day)", data))


def test_an_unseen_level_gives_null_and_a_missing_column_an_error(tmp_path):
    fit = tc.load(tc.save(und.fit("b ~ x + select", TRAINING), tmp_path / "model.tcmodel", risk=False))
    for dialect in ("sqlite", "duckdb"):
        assert np.flatnonzero(np.isnan(run(dialect, tc.to_sql(fit, dialect), NEW))).tolist() == [0, 1, 2]
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        run("sqlite", tc.to_sql(fit), NEW.drop(columns="x"))


def test_a_wide_model_stays_within_sqlites_depth():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(30, 1200))).add_prefix("x").assign(y=rng.normal(size=30))
    assert_agrees(und.Ridge("y ~ .", 1.0).fit(data), data.head(3), ["sqlite"])


@pytest.mark.parametrize("dialect", ["postgresql", "mysql", "bigquery", "snowflake", "tsql", "spark"])
def test_other_dialects_keep_names_and_levels_whole(dialect):
    text = tc.to_sql(und.fit(f"b ~ {ODD} + select", TRAINING), dialect)
    parsed = sqlglot.parse_one(text, dialect.replace("postgresql", "postgres"))
    assert {column.name for column in parsed.find_all(sqlglot.exp.Column)} == {NAME, "select"}
    assert {each.this for each in parsed.find_all(sqlglot.exp.Literal) if each.is_string} - {"NaN"} == set(
        LEVELS
    )


def test_what_sql_cannot_say_is_refused_by_name():
    for fit, options, words in [
        (und.fit("y ~ own(x)", TRAINING, functions={"own": np.tanh}), {}, "your own code"),
        (und.fit("y ~ np.cosh(x)", TRAINING), {}, "no SQL for np.cosh"),
        (und.fit("select ~ x", TRAINING), {}, "Name its class"),
        (und.fit("y ~ x", TRAINING), {"dialect": "postgre"}, "Did you mean 'postgres'"),
    ]:
        with pytest.raises(und.OptionError, match=words):
            tc.to_sql(fit, **options)


@pytest.mark.parametrize(
    "model",
    [
        *(und.Regression("k ~ x", family="poisson", link=link) for link in ("identity", "sqrt")),
        *(und.Regression("b ~ x", link=link) for link in ("identity", "log")),
        und.Regression("y ~ x", family="gamma", link="identity"),
        und.Additive("k ~ x + s(y)", family="poisson", link="sqrt"),
    ],
)
def test_a_mean_stays_within_its_range_far_from_the_training_rows(model):
    assert_agrees(model.fit(TRAINING), NEW.assign(x=NEW.x * 1e3))
