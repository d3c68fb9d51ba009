"""A `Learner`'s scikit-learn estimator, stored by skops, which builds only the types that it is told to trust."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator, Mapping
from math import comb
from typing import Any, cast

import numpy as np

from twocultures.saving.archive import require_modest
from understanding.errors import listing

_TREE = "sklearn.tree._tree.Tree"
_BOOSTED_TREE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
_NEIGHBOURS = ("sklearn.neighbors._kd_tree.KDTree", "sklearn.neighbors._ball_tree.BallTree")
# Beside the estimators, which skops trusts. These hold data and compute nothing as they are built.
TRUSTED = (
    _TREE,
    _BOOSTED_TREE,
    *_NEIGHBOURS,
    *(f"sklearn.metrics._dist_metrics.{name}Distance64" for name in ("Euclidean", "Manhattan", "Minkowski")),
    *(f"sklearn.model_selection._split.{name}KFold" for name in ("", "Stratified", "Group", "Repeated")),
    *(
        f"sklearn.gaussian_process.kernels.{name}"
        for name in ("RBF", "Matern", "WhiteKernel", "ConstantKernel", "DotProduct", "Sum", "Product")
    ),
    *(f"sklearn.neural_network._stochastic_optimizers.{name}Optimizer" for name in ("Adam", "SGD")),
    *(f"sklearn.calibration._{name}" for name in ("CalibratedClassifier", "SigmoidCalibration")),
    *(f"sklearn.metrics._scorer._{name}" for name in ("Scorer", "PassthroughScorer")),
    *(f"sklearn.utils._metadata_requests.{name}" for name in ("MetadataRequest", "MethodMetadataRequest")),
    "sklearn.utils._bunch.Bunch",
    "numpy.dtype",
)
_SELECTORS = (
    *(
        f"sklearn.feature_selection._univariate_selection.{name}"
        for name in ("f_classif", "f_regression", "chi2")
    ),
    *(f"sklearn.feature_selection._mutual_info.mutual_info_{name}" for name in ("classif", "regression")),
)
# Attributes that are some of the training rows.
_SOME_ROWS = ("support_vectors_", "X_thresholds_")
SINGLE_LEAVES = "most of the training responses, in leaves of one row"


def is_estimator(value: Any) -> bool:
    return not isinstance(value, type) and hasattr(value, "fit") and hasattr(value, "get_params")


def dumps(estimator: Any) -> bytes:
    """It refuses, with a ValueError, whatever `loads` would."""
    from skops import io as skops

    try:
        content = skops.dumps(estimator)
    except Exception as error:  # an estimator may hold anything
        raise ValueError(f"skops cannot store its {type(estimator).__name__}: {error}") from None
    _require_trusted(content)
    return content


def loads(content: bytes) -> Any:
    from skops import io as skops

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        require_modest(archive, len(content), "Its estimator")
    estimator = skops.loads(content, trusted=_require_trusted(content))
    for _, part in list(_parts(estimator)):
        make_sound(part)
    return estimator


def _require_trusted(content: bytes) -> list[str]:
    from skops import io as skops

    types = skops.get_untrusted_types(data=content)
    if strange := [name for name in types if name not in TRUSTED and not is_pure_function(name)]:
        raise ValueError(
            f"its estimator uses {listing(strange)}, which loading would have to import and trust"
        )
    return types


def is_pure_function(name: str) -> bool:
    """One of scikit-learn's metrics or of its scores for selecting columns, which only compute numbers."""
    module, _, function = name.rpartition(".")
    metrics = [f"sklearn.metrics._{kind}" for kind in ("regression", "classification", "ranking")]
    is_metric = module in metrics and function.endswith(("_score", "_error", "_loss", "_deviance"))
    return is_metric or name in _SELECTORS


def _type_name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def _parts(value: Any, name: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    """Everything within a value, each with the name of the attribute that holds it."""
    seen = set() if seen is None else seen
    if id(value) in seen or isinstance(value, type | str | int | float):
        return
    seen.add(id(value))
    yield name, value
    if isinstance(value, np.ndarray):
        within = [(name, each) for each in value.flat] if value.dtype == object else []
    elif isinstance(value, list | tuple | Mapping):
        within = [(name, each) for each in (value.values() if isinstance(value, Mapping) else value)]
    else:
        within = list(getattr(value, "__dict__", {}).items())
    for attribute, part in within:
        yield from _parts(part, attribute, seen)


def make_sound(part: Any) -> None:
    """scikit-learn follows positions without checking them, so those from a file are checked or computed again."""
    from prediction.learners.portable import require_sound_nodes

    if _type_name(index := getattr(part, "_tree", None)) in _NEIGHBOURS:
        metric = {"metric": part.effective_metric_, **part.effective_metric_params_}
        part._tree = cast(Any, type(index))(part._fit_X, part.leaf_size, **metric)
    if (weights := getattr(part, "_dual_coef_", None)) is not None:
        classes = max(len(part._n_support), 2)
        if weights.shape != (classes - 1, len(part.support_)) or len(part._intercept_) != comb(classes, 2):
            raise ValueError("the arrays of its support vector machine differ in length")
    trees: list[Any] = [
        getattr(part, "tree_", None),
        *(t for ts in getattr(part, "_predictors", ()) for t in ts),
    ]
    for tree in trees:
        if _type_name(tree) == _TREE:
            nodes = tree.children_left, tree.children_right, tree.feature, tree.children_left == -1
        elif _type_name(tree) == _BOOSTED_TREE:
            nodes = (
                *(tree.nodes[field] for field in ("left", "right", "feature_idx")),
                tree.nodes["is_leaf"] > 0,
            )
        else:
            continue
        require_sound_nodes(*nodes)
        if nodes[2].max() >= part.n_features_in_:
            raise ValueError("a tree splits on a column that its estimator does not have")


def rows_held(estimator: Any, rows: int) -> str:
    """What it keeps of so many training rows, in words; empty if nothing."""
    for name, part in _parts(estimator):
        if _type_name(part) == _TREE and part.n_leaves > rows / 2:
            return SINGLE_LEAVES
        is_array = isinstance(part, np.ndarray) and part.dtype.kind in "biuf" and part.ndim > 0
        if is_array and name in _SOME_ROWS:
            return f"some of its training rows (the estimator's {name})"
        if is_array and (len(part) == rows or (name == "quantiles_" and len(part) > rows)):
            return f"values for each training row (the estimator's {name})"
    return ""
