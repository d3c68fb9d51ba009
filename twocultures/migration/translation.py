"""Today's objects from the records of a pickle. Each keeps what it had learnt, and nothing is fitted again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np

from twocultures.migration.records import Record, as_array, as_bytes, as_dtype, is_named
from twocultures.saving import estimators
from twocultures.saving.kinds import kind_named
from twocultures.saving.packing import NotSaved, attributes_of, defaults_of
from twocultures.saving.unpacking import built
from understanding.errors import DataError
from understanding.formula import Functions

# The classes of 0.1.0 whose fields are today's, by module; each with its kind in saving/kinds.toml.
_SAME = {
    "prediction.decisions.costs": "Costs=costs",
    "prediction.decisions.thresholds": "Thresholded=thresholded",
    "prediction.learners.black_box": "BuiltInFit=built_in_fit Trained=trained Units=units",
    "prediction.learners.boosting": "Boosting=boosting",
    "prediction.learners.committee": "Committee=committee CommitteeFit=committee_fit",
    "prediction.learners.filling": "Typical=typical",
    "prediction.learners.imputed": "Filler=filler Imputed=imputed",
    "prediction.learners.inputs": "Input=input Inputs=inputs Part=input_part Standardised=input_scaler",
    "prediction.learners.learner": "Learner=learner",
    "prediction.learners.mars.basis": "Factor=hinge",
    "prediction.learners.mars.coefficients": "Coefficients=mars_coefficients",
    "prediction.learners.mars.model": "MARS=mars MarsFit=mars_fit",
    "prediction.learners.network": "NeuralNet=neural_net _Averaged=averaged_networks",
    "prediction.learners.svm": "SVM=svm _Calibrated=calibrated_machine",
    "prediction.learners.trees": "Forest=forest Tree=tree",
    "prediction.resampling.hashed": "HashedFolds=hashed_folds",
    "prediction.resampling.plans": "KFold=k_fold LeaveOneOut=leave_one_out",
    "prediction.resampling.rolling": "RollingOrigin=rolling_origin",
    "prediction.resampling.sampling": "Bootstrap=bootstrap Holdout=holdout",
    "prediction.tuning.model": "Tuned=tuned TunedFit=tuned_fit",
    "prediction.tuning.search": "Found=tuning_search Score=tuning_score",
    "twocultures.suggestion.model": "TermSearch=term_search",
    "twocultures.suggestion.steps": "Step=search_step",
    "understanding.additive.model": "Additive=additive",
    "understanding.bayes.conjugate": "Reduced=reduced Strip=strip",
    "understanding.bayes.draws": "Convergence=convergence Draws=draws Sampled=sampled_posterior",
    "understanding.bayes.exact": "Exact=exact_posterior",
    "understanding.bayes.model": "BayesianRidge=bayesian_ridge",
    "understanding.bayes.prior": "Prior=prior",
    "understanding.formula.bases": "Standardised=standardised",
    "understanding.formula.coding": "Levels=levels",
    "understanding.formula.encoding": "Encoding=encoding",
    "understanding.formula.evaluation": "Evaluator=evaluator",
    "understanding.formula.expressions": "Call=call Constant=constant Name=column",
    "understanding.formula.functions": "Contrast=contrast",
    "understanding.formula.parsing": "Formula=formula Term=term Variable=variable",
    "understanding.formula.transforms": "Step=transform_step Transform=transform",
    "understanding.likelihood.discriminant": "DiscriminantFit=discriminant_fit LDA=lda",
    "understanding.likelihood.inference": "Test=test",
    "understanding.likelihood.regression": "Regression=regression",
    "understanding.rows": "Rows=row_counts",
    "understanding.selection.scope": "Measure=stepwise_measure",
    "understanding.selection.stepwise": "Step=stepwise_step Stepwise=stepwise",
    "understanding.shrinkage.components": "PCR=pcr PLS=pls",
    "understanding.shrinkage.fit": "Estimate=shrunk_estimate ShrinkageFit=shrinkage_fit",
    "understanding.shrinkage.net": "ElasticNet=elastic_net Lasso=lasso",
    "understanding.shrinkage.posterior": "Posterior=ridge_posterior",
    "understanding.shrinkage.ridge": "Ridge=ridge RidgeFit=ridge_fit",
    "understanding.shrinkage.spectrum": "Spectrum=spectrum",
    "understanding.shrinkage.standardising": "Scaling=scaling",
}
SAME = {
    f"{module}:{pair.partition('=')[0]}": pair.partition("=")[2]
    for module, pairs in _SAME.items()
    for pair in pairs.split()
}
# Settings that may have been the user's code, and that no prediction needs.
_LOOSE = ("plan", "metric")
_COMPUTED = ("smear", "null_deviance", "pearson_chi2", "formula_loglik", "loglik", "is_exact")
_INTERNALS = (
    "sklearn._loss.link",
    "sklearn._loss.loss",
    "sklearn._loss._loss",
    "sklearn.ensemble._hist_gradient_boosting.binning",
)

type Converter = Callable[[Translator, Record], Any]


@dataclass
class Translator:
    """`converters` are for the classes that have changed, by their full name or by their module."""

    converters: dict[str, Converter]
    functions: Functions
    done: dict[int, Any] = field(default_factory=dict)

    def __call__(self, value: Any) -> Any:
        if isinstance(value, Record):
            if id(value) not in self.done:
                self.done[id(value)] = self._record(value)
            return self.done[id(value)]
        if is_named(value):
            return _function_named(value)
        if isinstance(value, dict):
            return {self(key): self(each) for key, each in value.items()}
        return type(value)(map(self, value)) if isinstance(value, tuple | list | set | frozenset) else value

    def _record(self, record: Record) -> Any:
        module = record.names.partition(":")[0]
        if converter := self.converters.get(record.names) or self.converters.get(module):
            return converter(self, record)
        if record.names in SAME:
            return self.like(kind_named(SAME[record.names]).cls, record)
        match module, record.name:
            case "numpy._core.multiarray" | "numpy._core.numeric", "_reconstruct" | "scalar" | "_frombuffer":
                return as_array(record, self)
            case "numpy.ma.core", "_mareconstruct":  # a search's table of results, which no prediction reads
                return None
            case "numpy", "dtype":
                return as_dtype(record)
            case "numpy.random._pickle", _:
                return None  # a generator that only fitting drew from
            case "collections", "Counter":
                return self(*record.arguments)
            case "builtins", "set" | "frozenset":
                return frozenset(self(*record.arguments))
            case "builtins", "range" | "slice":
                return (range if record.name == "range" else slice)(*record.arguments)
            case "builtins" | "_codecs", "bytes" | "bytearray" | "encode":
                return as_bytes(record)
        return self._of_scikit_learn(record)

    def like(self, cls: Any, record: Record, **changed: Any) -> Any:
        """An object of today's class, with the record's fields of the same names, and defaults for new ones."""
        if record.state is None and record.arguments:
            return cls(*self(record.arguments))
        old, names = record.state or {}, attributes_of(cls)
        parts = {name: self._field(name, old[name]) for name in names if name in old and name not in changed}
        parts |= self.computed(record)
        if "weights_are" in names and old.get("weights") is not None:
            parts["weights_are"] = "precision"
        return built(cls, defaults_of(cls) | parts | changed)

    def computed(self, record: Record) -> dict[str, Any]:
        """What the fit had found from its rows, and would otherwise find again."""
        return {name: self(value) for name, value in (record.state or {}).items() if name in _COMPUTED}

    def _field(self, name: str, value: Any) -> Any:
        if name == "functions" and value:
            return {key: self._function(key, function) for key, function in value.items()}
        try:
            return self(value)
        except DataError:
            if name not in _LOOSE:
                raise
            return NotSaved(name)

    def _function(self, name: str, function: Any) -> Any:
        from understanding.additive.model import SMOOTH

        if isinstance(function, Record) and name in SMOOTH:
            return SMOOTH[name]
        if name not in self.functions:
            raise DataError(
                f"The fit calls {name}(), which is your own code. Migrate it in Python, with "
                f"twocultures.migrate(old, new, functions={{{name!r}: ...}})."
            )
        return self.functions[name]

    def _of_scikit_learn(self, record: Record) -> Any:
        module, _, name = record.names.partition(":")
        if (
            name.startswith("__pyx_unpickle_Cy") and module in _INTERNALS
        ):  # a loss, by its class and its settings
            return self._class(record.arguments[0])(*self(record.arguments[2] or record.state or ()))
        if name == "newObj" and module.startswith("sklearn.neighbors."):
            return self._class(record.arguments[0])(np.zeros((1, 1)))  # `make_sound` grows it again
        cls = self._class(record)
        if record.state is None or module == "sklearn.tree._tree":
            value = cls(*self(record.arguments))
        else:
            value = cls.__new__(cls)
        if record.state is not None:
            (getattr(value, "__setstate__", None) or vars(value).update)(self(record.state))
        estimators.make_sound(value)
        return value

    def _class(self, record: Any) -> Any:
        module, _, name = record.names.partition(":")
        is_internal = module in _INTERNALS and name.isidentifier()
        if not (is_internal or f"{module}.{name}" in (*estimators.TRUSTED, *_estimators())):
            raise strange(record)
        cls = resolve_name(record.names)
        if not isinstance(cls, type) or cls.__module__.rpartition(".")[2] != module.rpartition(".")[2]:
            raise strange(record)
        return cls


def _function_named(record: Any) -> Any:
    """A setting of an estimator. It is stored, and not called."""
    module, _, name = record.names.partition(":")
    if module == "numpy" and isinstance(found := vars(np).get(name), np.ufunc):
        return found
    if not (name.isidentifier() and estimators.is_pure_function(f"{module}.{name}")):
        raise strange(record)
    return resolve_name(record.names)


@cache
def _estimators() -> frozenset[str]:
    from sklearn.utils import all_estimators

    return frozenset(f"{cls.__module__}.{name}" for name, cls in all_estimators())


def strange(record: Any) -> DataError:
    return DataError(
        f"The pickle holds {record.names.replace(':', '.')}, which is not part of a fit that release 0.1.0 made "
        "and that can be saved. Fit the model again."
    )
