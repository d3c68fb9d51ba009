import hashlib
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LassoCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import prediction as pred
import twocultures as tc
import understanding as und
from twocultures.saving import archive

CARS = tc.datasets.load("mpg")


def rows(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "g": rng.choice(list("abcd"), n), "u": rng.integers(0, 40, n)}
    )
    return data.assign(y=data.x + rng.normal(size=n) * np.exp(data.x), b=rng.logistic(size=n) < data.x)


def again(fit, folder, **options):
    return tc.load(tc.save(fit, folder / "model.tcmodel", risk=False, **options))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    fit = pred.Tree("hwy ~ displ + C(drv, Sum)").fit(CARS)
    return tc.save(fit, tmp_path_factory.mktemp("saved") / "tree.tcmodel", risk=False)


def rewritten(file, target, member, old, new, with_checksum=False):
    with zipfile.ZipFile(file) as source:
        members = {name: source.read(name) for name in source.namelist()}
    assert old in members[member]
    members[member] = members[member].replace(old, new)
    if with_checksum:
        sums = json.loads(members["checksums.json"]) | {member: hashlib.sha256(members[member]).hexdigest()}
        members["checksums.json"] = json.dumps(sums)
    with zipfile.ZipFile(target, "w") as copy:
        for name, content in members.items():
            copy.writestr(name, content)
    return target


@pytest.mark.parametrize("formula", ["b ~ ns(x, df=3) + g", "y ~ x + g"])
def test_a_regressions_file_does_not_grow_with_the_rows(formula, tmp_path):
    small, large = (
        tc.save(und.fit(formula, rows(n)), tmp_path / f"{n}.tcmodel").stat().st_size for n in (500, 50_000)
    )
    assert large < 1.1 * small < 20_000


def test_every_cut_or_changed_byte_is_named_or_harmless(file, tmp_path):
    content, broken, expected = file.read_bytes(), tmp_path / "broken.tcmodel", tc.load(file).predict(CARS)
    for length in (0, 3, 100, len(content) // 2, len(content) - 1):
        broken.write_bytes(content[:length])
        with pytest.raises(und.DataError, match="truncated"):
            tc.load(broken)
    for place in np.random.default_rng(1).integers(len(content), size=150):
        broken.write_bytes(content[:place] + bytes([content[place] ^ 85]) + content[place + 1 :])
        try:
            assert tc.load(broken).predict(CARS).equals(expected)
        except und.DataError as error:
            assert "broken.tcmodel" in str(error)


@pytest.mark.parametrize(
    ("member", "old", "new", "with_checksum", "words"),
    [
        ("fit.json", b'"divisor": 1', b'"divisor": 2', False, "altered.*fit.json"),
        ("model.json", b'"format_version": 1', b'"format_version": 99', False, "newer release.*version 99"),
        (
            "fit.json",
            b'"type": "trees"',
            b'"type": "os:system"',
            True,
            "'os:system', which this release does not",
        ),
        ("fit.json", b'"divisor"', b'"__class__"', True, "'__class__', which this release does not"),
        ("fit.json", b'"name": "Sum"', b'"name": "_name_levels"', True, "contrast '_name_levels'"),
        (
            "fit.json",
            b'"int32", "items": [1,',
            b'"int32", "items": [99999,',
            True,
            "points outside its nodes",
        ),
        ("fit.json", b'"divisor": 1, ', b"", True, "altered.*lacks its divisor"),
        ("model.json", b'"saved"', b'"other"', True, "altered.*saved"),
    ],
)
def test_an_edited_file_is_refused(file, tmp_path, member, old, new, with_checksum, words):
    with pytest.raises(und.DataError, match=words):
        tc.load(rewritten(file, tmp_path / "edited.tcmodel", member, old, new, with_checksum))


def test_an_oversized_file_is_refused_before_it_is_unpacked(file, tmp_path):
    (swollen := tmp_path / "swollen.tcmodel").write_bytes(file.read_bytes())
    with zipfile.ZipFile(swollen, "a", zipfile.ZIP_DEFLATED) as added:
        added.writestr("arrays/zeros.npy", bytes(50 * 2**20))
    with pytest.raises(und.DataError, match="too large: it unpacks to 50 MB"):
        tc.load(swollen)


def test_a_failed_write_leaves_the_old_file(file, tmp_path, monkeypatch):
    (path := tmp_path / "model.tcmodel").write_bytes(file.read_bytes())
    monkeypatch.setattr(archive, "MOST_BYTES", 10)
    with pytest.raises(und.DataError, match="too large"):
        tc.save(und.fit("hwy ~ displ", CARS), path)
    assert path.read_bytes() == file.read_bytes() and list(tmp_path.iterdir()) == [path]


def test_another_kind_of_file_is_not_replaced(tmp_path):
    (data := tmp_path / "cars.csv").write_text("x\n1\n")
    with pytest.raises(und.OptionError, match="is not a saved model"):
        tc.save(und.fit("hwy ~ displ", CARS), data)
    assert data.read_text() == "x\n1\n"


def test_a_missing_column_is_named_with_the_nearest(file):
    with pytest.raises(und.DataError, match=r"no column 'displ'\. Did you mean 'disp'"):
        tc.load(file).predict(CARS.rename(columns={"displ": "disp"}))


@pytest.mark.parametrize("left", ["y", "b", "g"])
@pytest.mark.parametrize("make", [pred.Tree, pred.Forest, pred.Boosting, pred.SVM, pred.NeuralNet])
def test_our_arrays_predict_as_scikit_learn_does(make, left, tmp_path):
    settings = {pred.Forest: {"trees": 5}, pred.Boosting: {"rounds": 5}, pred.NeuralNet: {"iterations": 5}}
    data = rows(120).assign(t=lambda frame: 1.7e9 + frame.u * 0.25)
    fit = make(f"{left} ~ x + t + u", **settings.get(make, {})).fit(data)
    # At the training values, midway between them, and a rounding error to either side.
    x = np.sort(data.x)
    middle = x[1:] / 2 + x[:-1] / 2
    new = rows(4 * 119, 1).assign(x=np.concatenate([x[1:], middle, middle + 1e-9, middle - 1e-9]))
    new["t"], new["u"] = 1.7e9 + new.u * 0.125, new.u + 0.5
    assert_allclose(
        again(fit, tmp_path, allow_private=True).predict(new), fit.predict(new), rtol=1e-12, atol=1e-13
    )


def test_an_estimator_is_saved_if_loading_can_trust_it(tmp_path):
    for left, estimator in [
        ("y", make_pipeline(StandardScaler(), LassoCV(cv=3))),
        ("y", HistGradientBoostingRegressor(max_iter=3)),
        ("b", RandomForestClassifier(3)),
    ]:
        fit = pred.Learner(f"{left} ~ x + g", estimator).fit(rows(70))
        assert again(fit, tmp_path).predict(rows(9, 1)).equals(fit.predict(rows(9, 1)))
    fit = pred.Learner("y ~ x + g", KNeighborsRegressor()).fit(rows(70))
    with pytest.raises(und.OptionError, match=r"each training row.*allow_private"):
        again(fit, tmp_path)
    assert again(fit, tmp_path, allow_private=True).predict(rows(9, 1)).equals(fit.predict(rows(9, 1)))
    with_code = make_pipeline(FunctionTransformer(lambda x: x + 1), LassoCV(cv=3))
    with pytest.raises(und.OptionError, match=r"cannot be saved.*lambda"):
        again(pred.Learner("y ~ x", with_code).fit(rows(70)), tmp_path)


def test_code_is_left_out_and_announced(tmp_path):
    fit = und.fit("hwy ~ squash(displ)", CARS, functions={"squash": np.tanh})
    with pytest.warns(und.TwoCulturesWarning, match="pass squash to load"):
        path = tc.save(fit, tmp_path / "model.tcmodel")
    with pytest.raises(und.OptionError, match="calls squash"):
        tc.load(path)
    assert tc.load(path, functions={"squash": np.tanh}).predict(CARS).equals(fit.predict(CARS))
    tuned = pred.Tuned(
        und.Ridge("hwy ~ displ"), {"penalty": [9.0, 1.0]}, metric=lambda y, p: np.abs(y - p).mean()
    )
    with pytest.warns(und.TwoCulturesWarning, match="lacks the model's metric"):
        loaded = again(fit := tuned.fit(CARS), tmp_path)
    assert loaded.predict(CARS).equals(fit.predict(CARS))


@pytest.mark.parametrize(
    "options", [{}, {"groups": "u"}, {"groups": "few"}, {"weights": "times", "weights_are": "counts"}]
)
def test_robust_intervals_are_kept_or_err_on_the_wide_side_without_the_rows(options, tmp_path):
    data, new = rows(300).eval("few = u % 12").eval("times = 1 + u % 3"), rows(200, 1)
    narrow, wide = (und.fit(f, data, **options) for f in ("y ~ x * g", "y ~ g * ns(x, df=8)"))
    assert "df" in narrow.coefficients and "df" in wide.coefficients
    assert_allclose(again(narrow, tmp_path).intervals(new), narrow.intervals(new), rtol=1e-10)
    loaded = again(wide, tmp_path)
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.coefficients), pd.DataFrame(wide.coefficients))
    ratios = np.ptp(loaded.intervals(new).to_numpy(), axis=1) / np.ptp(wide.intervals(new).to_numpy(), axis=1)
    assert ratios.min() > 0.95 and np.median(ratios) < 1.05 and ratios.max() < 1.5
    assert "now approximate" in " ".join(str(loaded).split())


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (und.Additive("y ~ s(x)"), "knots"),
        (und.MultiplyImputed("y ~ x + u", imputations=2), "quantiles"),
        (pred.Forest("y ~ x", trees=2, min_leaf=1), "leaves of one row"),
        (pred.Learner("y ~ x", DecisionTreeRegressor()), "leaves of one row"),
    ],
)
def test_most_of_a_column_is_saved_only_by_agreement(model, words, tmp_path):
    with pytest.raises(und.OptionError, match=f"{words}.*allow_private"):
        again(model.fit(rows(60).assign(x=lambda frame: frame.x.mask(frame.index < 3))), tmp_path)
    if words != "leaves of one row":
        again(model.fit(rows(500)), tmp_path)


def test_labels_and_rare_names_stay_out_of_the_file(tmp_path):
    data = rows(60).assign(name=[f"Person{k % 20}" for k in range(60)]).rename(index="Label{}".format)
    data.loc["Label7", "y"] = 500
    fit = und.fit("y ~ x + I(name == 'Person3')", data)
    with zipfile.ZipFile(tc.save(fit, tmp_path / "model.tcmodel")) as saved:
        unzipped = b"".join(map(saved.read, saved.namelist()))
    assert "Label7" in str(fit) and b"#8" in unzipped
    assert b"Label" not in unzipped and b"Person4" not in unzipped


def test_a_fit_to_partitions_or_without_rows_is_saved_too(tmp_path):
    dd, data = pytest.importorskip("dask.dataframe"), rows(300)
    fit = und.fit("b ~ x + g", dd.from_pandas(data, 3))
    loaded = again(fit, tmp_path)
    assert_allclose(loaded.intervals(data), fit.intervals(data), rtol=1e-12)
    assert loaded.baseline.columns["x"].high == data.x.max()
    with pytest.warns(und.TwoCulturesWarning, match="no rows left"):
        assert_allclose(again(fit.without_rows(), tmp_path).predict(data), fit.predict(data), rtol=1e-12)
