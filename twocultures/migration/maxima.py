"""The likelihood fits of release 0.1.0, with the estimates and the information that they had."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from twocultures.migration.records import Record
from twocultures.migration.translation import Translator
from understanding.additive.fit import AdditiveFit
from understanding.design import Design
from understanding.distributions.families import FAMILIES
from understanding.distributions.likelihood import Likelihood
from understanding.inference.estimator import Estimator
from understanding.inference.maximum import Maximum
from understanding.linalg.gram import Gram
from understanding.linalg.null_space import NullSpace
from understanding.regression.fit import RegressionFit
from understanding.regression.model import ESTIMATORS
from understanding.selection.stepwise import StepwiseFit
from understanding.solvers.separation import Separation
from understanding.solvers.solver import Solution


def family_of(old: Record, classes: tuple[Hashable, ...]) -> Likelihood:
    """With the link that was its default then."""
    family = replace(FAMILIES[old["name"]], classes=classes)
    return family if family.links[0] == old["links"][0] else family.using(old["links"][0])


def _design(new: Translator, old: Record) -> Design:
    """The link was the fit's, and is now the family's."""
    design = new(old["design"])
    target = replace(design.target, family=design.target.family.using(new(old["link"]).name))
    if not design.has_rows:
        return replace(design, target=target)
    return design.having(response=replace(design.response, target=target))


def _maximum(new: Translator, old: Record, design: Design) -> Maximum:
    family: Any = design.target.family
    if family.shapes:
        family = replace(family, theta=float(new(old["family"]["theta"])))
    found, to_design, parameters = old["solution"], new(old["to_design"]), new(old["estimates"])
    beta, information, aliased = new(found["beta"]), new(found["hessian"]), new(old["aliased"])
    null = NullSpace.none(len(aliased))
    if aliased.any():
        vectors = new(old["null"]).T
        lengths = np.linalg.norm(design.matrix(), axis=0) if design.has_rows else np.ones(len(aliased))
        empty = aliased & (lengths == 0)
        vectors = vectors[~empty[aliased]]
        null = NullSpace.spanned_by(vectors, np.flatnonzero(aliased & ~empty), empty, lengths)
    solution = Solution(family, beta, _gram(information), np.nan, found["converged"])
    maximum = Maximum(solution, to_design, null, parameters)
    change = np.eye(len(beta))
    if family.name == "ordinal":  # its thresholds have other coordinates now
        others, slopes = len(family.classes) - 1, to_design[1:, 1:]
        shift = np.tile(to_design[0, 1:], (others, 1))
        before = np.block([[slopes, np.zeros((len(slopes), others))], [-shift, np.eye(others)]])
        change = np.linalg.lstsq(before, maximum.to_parameters)[0]
        solution = replace(
            solution, beta=np.linalg.solve(change, beta), information=_gram(change.T @ information @ change)
        )
    if (separated := found["separation"]) is not None:
        infinite = np.linalg.qr(np.linalg.solve(change, new(separated["infinite"]))).Q
        space = NullSpace.of(_gram(np.eye(len(beta)) - infinite @ infinite.T), np.ones(len(beta)))
        separation = Separation(int(new(separated["rows"])), space, space.along(solution.beta))
        solution = replace(solution, separation=separation, flat=space)
    return replace(maximum, solution=solution)


def _gram(matrix: np.ndarray) -> Gram:
    return Gram(matrix, matrix[:0], np.empty(0))


def regression_fit(new: Translator, old: Record) -> RegressionFit:
    """Its model states what the defaults were, so that its errors are those that it printed."""
    design, model = _design(new, old), new(old["model"])
    family = design.target.family
    usual = "model" if model.groups is None else "hc1" if family.is_least_squares else "hc0"
    link = model.link or (family.link.name if family.link.name != family.links[0] else None)
    model = replace(model, family=family.name, link=link, covariance=model.covariance or usual)
    fit = RegressionFit(
        model, design, _maximum(new, old, design), None, ESTIMATORS[model.method], model.covariance
    )
    vars(fit).update(new.computed(old), undetermined=np.zeros(len(fit.parameters), dtype=bool))
    if design.has_rows or "deviance" in old.state:
        vars(fit)["deviance"] = vars(fit.solution)["deviance"] = (
            fit.deviance if design.has_rows else old["deviance"]
        )
    if design.has_rows and fit.sandwich is not None:
        vars(fit)["sandwich"] = fit.sandwich._replace(degrees=None)
    return fit


def stepwise_fit(new: Translator, old: Record) -> StepwiseFit:
    chosen = new(old["_chosen"])
    return new.like(StepwiseFit, old, design=chosen.design, maximum=chosen.maximum, precise=None)


def additive_fit(new: Translator, old: Record) -> AdditiveFit:
    """The penalties were not kept, but the degrees of freedom that they gave were."""
    design, degrees = _design(new, old["_glm"]), (new(old["_edf"]), new(old["_test_df"]))
    fit = new.like(
        AdditiveFit,
        old,
        design=design,
        maximum=_maximum(new, old["_glm"], design),
        precise=None,
        estimator=Estimator(),
        asked="model",
        strengths=np.zeros(len(degrees[0])),
    )
    vars(fit)["_degrees"] = degrees
    return fit
