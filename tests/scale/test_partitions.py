"""A Dask DataFrame must give what its rows give in memory, which other tests hold to R."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import prediction as pred
import twocultures as tc
import understanding as und
from twocultures.report import write_report
from understanding.data import hashing, sharing
from understanding.data import partitions as source
from understanding.design import partitioned as design
from understanding.design import screen as table

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

PLAN = pred.HashedFolds(3, 2)
MODELS = [
    und.Regression("y ~ x * g + z + C(w)"),
    und.Regression("log(y) ~ x + z + g", weights="w"),
    und.Regression("sqrt(y) ~ x + rare"),
    und.Regression("y ~ x + I(2 * x) + I(z + 1e6) + offset(time)"),
    und.Regression("y ~ poly(z, 3) + scale(x)", covariance="hc3"),
    und.Regression("y ~ center(x):h + ns(log(scale(z) + 9), knots=[2.2])", covariance="hc1"),
    und.Regression("b ~ x + z + g", event="no", groups="site"),
    und.Regression("y ~ x + C(site < 1) + g", groups="site"),
    und.Regression("s + f ~ x + g", link="probit"),
    und.Regression("k ~ x + g + offset(log(time))", family="poisson"),
    und.Regression("y ~ 0 + x + h", family="gamma", weights="w"),
    und.Regression("k ~ x", family="negative_binomial"),
    und.Ridge("log(y) ~ x + z + g + rare", weights="w"),
    und.Ridge("y ~ poly(z, 2) + h", penalty=30),
    und.Ridge("y ~ x + I(2 * x) + offset(time)", penalty=3),
    und.Ridge("b ~ x + g", penalty=5),
]


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def parts(rows):
    return dd.from_pandas(rows, npartitions=2)


def assert_same(found, expected, names):
    for name in names.split():
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-8, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.label)
def test_a_fit_and_its_risk_equal_those_in_memory(model, rows, parts):
    found, expected = model.fit(parts), model.fit(rows)
    assert_same(found, expected, "n df loglik aic bic deviance null_deviance r2 sigma coefficients")
    assert list(found.coefficients.index) == list(expected.coefficients.index)
    assert found.notes == expected.notes
    assert_allclose(found.predict(rows), expected.predict(rows), rtol=1e-8)
    found, expected = (pred.cross_validate(model, data, PLAN, seed=4) for data in (parts, rows))
    assert_same(found, expected, "n estimate lower upper")
    assert found.notes == expected.notes
    assert found.method == expected.method or "b ~" in model.formula


def test_short_runs_and_empty_partitions_change_nothing(rows, monkeypatch):
    monkeypatch.setattr(table, "SHARD", 100)
    monkeypatch.setattr(design, "_MATRIX_CELLS", 0)
    monkeypatch.setattr(design, "RUN", 40)
    parts = dd.from_pandas(rows, npartitions=11)
    found, expected = (
        pred.cross_validate("b ~ z + g", data[data.g != "c"], pred.HashedFolds(2, 1))
        for data in (parts, rows)
    )
    assert_same(found, expected, "n interval")
    monkeypatch.setattr(source, "_EXCHANGE_CELLS", 1000)
    assert_same(
        *(und.fit("y ~ x + C(site < 1)", data, groups="site") for data in (parts, rows)), "coefficients"
    )


def test_levels_keep_the_order_of_a_categorical(rows):
    ordered = rows.assign(g=pd.Categorical(rows.g, list("cxadb")))
    for parts in (
        dd.from_pandas(ordered, npartitions=3),
        dd.from_pandas(rows, npartitions=3).astype({"g": "category"}),
    ):
        found, expected = (und.fit("y ~ g", data).coefficients for data in (parts, parts.compute()))
        pd.testing.assert_frame_equal(found, expected, rtol=1e-8)


def test_the_family_follows_all_rows_and_not_the_first_partition(rows):
    mixed = rows.assign(y=np.where(rows.index == 1000, 0.5, rows.x > 0))
    assert und.fit("y ~ z", dd.from_pandas(mixed, npartitions=3)).target.family.name == "gaussian"


def in_two(first, second):
    return dd.from_delayed([dask.delayed(first), dask.delayed(second)], meta=first[:0], verify_meta=False)


@pytest.mark.parametrize(
    ("start", "change", "message"),
    [
        (0, lambda site: site.astype(str), "numbers in some partitions and text in others"),
        (0, lambda site: pd.to_datetime(site), "dates in some partitions and numbers in others"),
        (2**60 + 1, lambda site: site.astype("Int64").where(site.index != 900), "rounded ones in others"),
    ],
)
def test_a_group_is_never_split_by_the_type_of_its_label(start, change, message, rows):
    rows = rows.assign(site=start + 1000 * rows.site)
    parts = in_two(rows[:600], rows[600:].assign(site=change(rows.site[600:])))
    for run in (und.fit, pred.cross_validate):
        with pytest.raises(und.TwoCulturesError, match=message):
            run("y ~ x", parts, groups="site")


def test_short_labels_may_be_floats_where_one_is_missing(rows):
    first, second = rows[:600], rows[600:].assign(site=rows.site.where(rows.index != 900))
    both = (in_two(first, second), pd.concat([first, second]))
    assert_same(*(und.fit("y ~ x", data, groups="site") for data in both), "n coefficients")
    assert_same(*(pred.cross_validate("y ~ x", data, PLAN, groups="site") for data in both), "interval")


@pytest.mark.parametrize("step", [1, -1])
def test_separated_rows_keep_their_counts_where_one_partition_has_only_ones(step):
    data = pd.DataFrame({"g": list("aabbs") * 8, "y": [0, 1, 0, 1, 0] * 8, "n": [1] * 20 + [50] * 20})
    parts = dd.from_pandas(data[::step].reset_index(drop=True), npartitions=2)
    fit = und.fit("y ~ g", parts, family="binomial", weights="n", weights_are="counts")
    # Firth's half a case on each side of the level's 204.
    assert_allclose(fit.predict(data[4:5]), 0.5 / 205, rtol=1e-6)


def test_separation_is_found(rows):
    split = rows.assign(b=rows.b.where(rows.g != "a", "no"))
    found, expected = (und.fit("b ~ g", data) for data in (dd.from_pandas(split, npartitions=2), split))
    assert found.problems == expected.problems != ()


def test_tests_and_predictions(rows, parts):
    found, expected = (und.fit("b ~ x + h", data) for data in (parts, rows))
    assert_allclose(found.anova(), expected.anova(), rtol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(found)).intervals(rows), expected.intervals(rows), rtol=1e-8)
    logged = und.fit("log(y) ~ z", parts)
    assert_allclose(logged.predict(parts).compute(), logged.predict(rows), rtol=1e-12)


def absolute(observed, predicted):
    return abs(observed - predicted)


@pytest.mark.parametrize("metric", ["r2", "log_loss", "error", "log_score", absolute])
def test_other_metrics(metric, rows, parts):
    found, expected = (
        pred.cross_validate("s + f ~ x", data, PLAN, weights="w", groups="site").with_metric(metric)
        for data in (parts, rows)
    )
    assert_same(found, expected, "interval empirical")


def test_a_comparison_is_the_same_and_can_be_reported(rows, parts, tmp_path):
    models = {"line": "y ~ x + z", "log": "log(y) ~ x + z + g", "ridge": und.Ridge("y ~ x + g + h")}
    found, expected = (tc.compare(models, data, PLAN, test=rows[::7]) for data in (parts, rows))
    assert_allclose(found.table, expected.table, rtol=1e-8)
    assert_same(found, expected, "test_table baseline corrected_risk")
    assert found.recommended == expected.recommended
    assert "3 hashed folds, 2 repeats" in str(found)
    page = write_report(
        [found, found.risks["log"], found.test_risks["log"]], tmp_path / "page.md"
    ).read_text()
    assert "Left out: " in page and "Coefficients" in page


@pytest.mark.parametrize(
    ("models", "options"),
    [
        (
            [
                "y ~ x + h",
                und.Regression("y ~ x + g", family="gamma"),
                "log(y) ~ x + rare",
            ],
            {"weights": "w"},
        ),
        (
            ["s ~ x", und.Regression("s ~ x + g", family="negative_binomial"), und.Ridge("s ~ x + z", 2.0)],
            {"family": "poisson"},
        ),
        (["s + f ~ x", "s + f ~ x + g"], {"groups": "site"}),
    ],
)
def test_log_scores_are_the_same(models, options, rows, parts):
    found, expected = (tc.compare(models, data, PLAN, **options).log_scores for data in (parts, rows))
    assert found.log_score.notna().all()
    assert_allclose(found, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("metric", ["log_score", "crps"])
def test_a_risk_has_the_scores_of_distributions(metric, rows, parts):
    found, expected = (
        pred.cross_validate("log(y) ~ x", data, PLAN).with_metric(metric) for data in (parts, rows)
    )
    assert_same(found, expected, "interval empirical")
    assert str(found) == str(expected)


def test_hashed_folds_keep_groups_whole_and_follow_the_seed(rows):
    first, second = (pred.cross_validate("y ~ x", rows, PLAN, groups="site", seed=s).held_out for s in (0, 1))
    assert (first.groupby(["repeat", rows.site[first.row].to_numpy()]).fold.nunique() == 1).all()
    assert (first.fold != second.fold).mean() > 0.4


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (pred.Forest("y ~ x"), {}, "Forest needs all rows"),
        (pred.Tuned(und.Ridge("y ~ x")), {}, "Tuned needs all rows"),
        (und.Regression("b ~ x", method="firth"), {}, "method='firth' needs all rows"),
        ("y ~ ns(x, df=4)", {}, r"term ns\(x, df=4\) needs all rows"),
        ("g ~ x", {}, "g with more than two classes needs all rows"),
        ("b ~ x", {"metric": "auc"}, "metric auc needs all rows"),
        ("y ~ x", {"metric": lambda y, p: np.median(abs(y - p))}, "metric lambda needs all rows"),
        ("y ~ x", {"plan": pred.LeaveOneOut()}, "plan LeaveOneOut needs all rows"),
        ("y ~ x", {"groups": "h"}, "groups fill 3 buckets"),
        ("y ~ xx", {}, "no column 'xx'"),
        ("y ~ log(x)", {}, r"log\(x\) is undefined at row"),
        ("y ~ x", {"family": "poisson"}, "must be counts"),
        ("I(x > 9) ~ w", {}, "in all 1,200 complete rows"),
        ("I(rare < 'b') ~ x", {}, "text"),
        ("I(rare == 'a single one') ~ x", {}, "too rare to split"),
    ],
)
def test_refusals_name_their_cause(model, options, message, parts):
    with pytest.raises(und.TwoCulturesError, match=message):
        pred.cross_validate(model, parts, **options)


def test_what_needs_the_rows_is_refused_and_never_collected(rows, parts):
    fit, risk = und.fit("y ~ x", parts), pred.cross_validate("y ~ x", parts, PLAN)
    asks = [
        fit.predict,
        fit.checks,
        fit.effects,
        fit.influence,
        lambda: fit.residuals,
        lambda: fit.confint("bootstrap"),
    ]
    for ask in (
        *asks,
        lambda: risk.held_out,
        risk.importance,
        lambda: risk.by("g"),
        lambda: pred.learning_curve("y ~ x", parts),
    ):
        with pytest.raises(und.TwoCulturesError, match="needs all rows at once"):
            ask()
    with pytest.raises(und.TwoCulturesError, match="'id', which looks like an identifier"):
        und.fit("y ~ .", dd.from_pandas(rows[["x", "y"]].assign(id=rows.index), npartitions=2))


def test_rows_that_change_places_between_passes_are_refused(parts):
    rng = np.random.default_rng(0)
    shuffled = parts.map_partitions(lambda frame: frame.sample(frac=1, random_state=rng))
    with pytest.raises(und.TwoCulturesError, match="another order"):
        pred.cross_validate("y ~ x", shuffled)


@pytest.mark.parametrize("column", [None, "x", "h"])
def test_rows_that_change_between_passes_are_refused(parts, column):
    rng = np.random.default_rng(0)

    def redrawn(frame):
        if column is None:
            return frame.sample(frac=0.5, random_state=rng)
        return frame.assign(**{column: rng.permutation(frame[column].to_numpy())})

    with pytest.raises(und.DataError, match="other rows"):
        und.Regression("y ~ x + h").fit(parts.map_partitions(redrawn, meta=parts._meta))


def test_a_fit_takes_rows_in_any_order(parts, rows, monkeypatch):
    monkeypatch.setattr(hashing, "_ROWS_OF_TEXT", 10)
    rng = np.random.default_rng(0)
    shuffled = parts.map_partitions(lambda frame: frame.sample(frac=1, random_state=rng))
    expected = np.linalg.lstsq(np.column_stack([rows.x**0, rows.h == "v", rows.h == "w", rows.x]), rows.y)[0]
    found = und.Regression("y ~ h + x").fit(shuffled).coefficients["estimate"]
    assert_allclose(found, expected)


def test_jobs_share_their_passes_and_an_interrupt_ends_them_all():
    passes, before = [], threading.active_count()

    def scan(requests):
        passes.append(requests)
        if len(passes) > 3:
            raise KeyboardInterrupt
        return [2 * request for request in requests]

    def job(count):
        return sum(sharing.shared(scan, [k])[0] for k in range(count))

    assert sharing.together(job, [1, 2, 3]) == [0, 2, 6]
    assert passes == [[0, 0, 0], [1, 1], [2]]
    with pytest.raises(KeyboardInterrupt):
        sharing.together(job, [5, 5])
    assert threading.active_count() == before
