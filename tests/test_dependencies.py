"""What is imported is declared, and what we assume of a library's private interface still holds."""

import ast
import inspect
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
OURS = {"understanding", "prediction", "twocultures"}
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DECLARED = {
    (requirement := Requirement(line)).name: requirement
    for line in [*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["dask"]]
}
X = np.arange(6.0)


def test_the_dependencies_are_what_is_imported():
    imported = set()
    for path in (path for package in OURS for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    providers = packages_distributions()
    assert {
        canonicalize_name(providers[name][0]) for name in imported - OURS - sys.stdlib_module_names
    } == set(DECLARED)


@pytest.mark.parametrize("name", ["patsy", "statsmodels", "pytensor", "nutpie", "dask", "scikit-learn"])
def test_a_library_whose_private_interface_is_used_has_an_upper_bound(name):
    assert "<" in {bound.operator for bound in DECLARED[name].specifier}


def test_patsy_builds_a_spline_from_its_knots_alone():
    from patsy import mgcv_cubic_splines as cubic

    spline = cubic.CR()
    spline.memorize_chunk(X, 3)
    spline.memorize_finish()
    basis = cubic._get_crs_dmatrix(X, spline._all_knots, spline._constraints, cyclic=False)
    assert_allclose(basis, patsy.cr(X, 3))


def test_statsmodels_takes_its_errors_from_the_covariance_that_it_is_handed():
    from statsmodels.regression.linear_model import OLS

    result = OLS(X**2, X).fit()
    assert result.bse[0] != 2
    result._results.cov_params_default = np.array([[4.0]])
    del result._results._cache["bse"]
    assert result.bse[0] == 2


def test_a_scikit_learn_tree_predicts_without_its_checks():
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor().fit(X[:, None], X**2)
    assert_allclose(tree.tree_.predict(np.float32(X[:, None])).ravel(), X**2)


def test_a_dask_frame_has_an_empty_copy_of_itself():
    import dask.dataframe as dd

    frame = pd.DataFrame({"x": X})
    pd.testing.assert_frame_equal(dd.from_pandas(frame, 2)._meta, frame[:0], check_index_type=False)


def test_pytensor_shows_its_compiled_function_and_nutpie_samples_one():
    import pytensor
    from nutpie.compiled_pyfunc import from_pyfunc

    x = pytensor.tensor.dvector()
    assert_allclose(pytensor.function([x], [x], mode="NUMBA").vm.jit_fn(X)[0], X)
    assert list(inspect.signature(from_pyfunc).parameters)[:3] == ["ndim", "make_logp_fn", "make_expand_fn"]
