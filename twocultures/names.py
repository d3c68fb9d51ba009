"""Data, models and plans by name, for study files and the command. Nothing else can be named."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import prediction as pred
import twocultures as tc
import understanding as und
from understanding.dispatch import model_class
from understanding.errors import OptionError, require_choice

type Catalogue = Mapping[str, tuple[object, str]]

EXAMPLE = "example:"
MODELS: Catalogue = {
    "regression": (und, "Regression"),
    "mixed": (und, "Mixed"),
    "absorbed": (und, "Absorbed"),
    "quantile": (und, "Quantile"),
    "stepwise": (und, "Stepwise"),
    "ridge": (und, "Ridge"),
    "lasso": (und, "Lasso"),
    "elastic-net": (und, "ElasticNet"),
    "bayesian-ridge": (und, "BayesianRidge"),
    "pcr": (und, "PCR"),
    "pls": (und, "PLS"),
    "additive": (und, "Additive"),
    "lda": (und, "LDA"),
    "survival": (und, "Survival"),
    "nonlinear": (und, "Nonlinear"),
    "statsmodels": (und, "Statsmodels"),
    "path": (und, "PathModel"),
    "mars": (pred, "MARS"),
    "tree": (pred, "Tree"),
    "forest": (pred, "Forest"),
    "boosting": (pred, "Boosting"),
    "svm": (pred, "SVM"),
    "neural-net": (pred, "NeuralNet"),
}
PLANS: Catalogue = {
    "kfold": (pred, "KFold"),
    "leave-one-out": (pred, "LeaveOneOut"),
    "holdout": (pred, "Holdout"),
    "bootstrap": (pred, "Bootstrap"),
    "rolling-origin": (pred, "RollingOrigin"),
}


def class_of(catalogue: Catalogue, what: str, kind: str) -> type:
    require_choice(what, kind, catalogue)
    return getattr(*catalogue[kind])


def settings_of(kind: type) -> list[str]:
    """The settings that text can give: functions come only from Python."""
    listed = inspect.signature(kind).parameters.values()
    return [each.name for each in listed if each.name != "functions" and each.kind != each.VAR_KEYWORD]


def build(catalogue: Catalogue, what: str, kind: str, settings: Mapping[str, Any]) -> Any:
    chosen = class_of(catalogue, what, kind)
    for name in settings:
        if name not in settings_of(chosen):
            raise OptionError(f"The {what} {kind} takes no {name}.")
    for name, setting in inspect.signature(chosen).parameters.items():
        if setting.default is setting.empty and name in settings_of(chosen) and name not in settings:
            raise OptionError(f"The {what} {kind} needs the setting {name}.")
    return chosen(**settings)


def kind_meant(formula: str) -> str:
    """The model that a bare formula stands for."""
    return next(name for name, (_, called) in MODELS.items() if called == model_class(formula).__name__)


def build_model(
    kind: str, settings: Mapping[str, Any], *, tune: bool | Mapping[str, Any] = False, impute: bool = False
) -> Any:
    """`tune` is True for the model's own grid, or a grid."""
    kind = kind_meant(settings["formula"]) if kind == "regression" else kind
    if kind == "path":
        settings = {"paths" if name == "formula" else name: value for name, value in settings.items()}
    model = build(MODELS, "model", kind, settings)
    if tune:
        model = pred.Tuned(model, None if tune is True else tune)
    return pred.Imputed(model) if impute else model


def load_table(source: str, folder: Path, used: Sequence[str], reading: Mapping[str, Any]) -> pd.DataFrame:
    """A file, relative to `folder`, or one of the package's data sets as ``example:NAME``.

    Messages name rows by their labels, so a file's rows are counted from 1, as people count them.
    """
    if not source.startswith(EXAMPLE):
        frame = tc.read_table(folder / source, used=used, **reading)
        return frame.set_axis(frame.index + 1) if isinstance(frame.index, pd.RangeIndex) else frame
    if reading:
        raise OptionError(f"{next(iter(reading))} says how to read a file, but {source} is not one.")
    return tc.datasets.load(source.removeprefix(EXAMPLE))


def require_other_rows(test: object, data: pd.DataFrame) -> None:
    if isinstance(test, pd.DataFrame) and test.equals(data):
        raise OptionError("The test file is the training data. It must hold other rows.")
