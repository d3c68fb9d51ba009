"""Only the gaussian and the binomial are compiled here. The other densities are evaluated without compiling."""

import os
import pickle
import signal
import threading

import numpy as np
import psutil
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose, assert_array_less
from scipy import special, stats
from support import eight_rows

import prediction as pred
import twocultures as tc
import understanding as und
from benchmarks.bayes_calibration import ranks, verdict
from understanding.bayes import graph, nuts
from understanding.bayes.draws import Draws, Sampled
from understanding.bayes.laws import LAWS
from understanding.bayes.whitening import Standardised, Whitening
from understanding.distributions.likelihood import Observed

CEMENT = tc.datasets.load("cement")
UNCOMPILED = pytensor.compile.Mode("py", None)


@pytest.mark.parametrize(
    "options",
    [{}, {"prior_scale": {"x1": 0.2}, "prior_mean": {"x1": 1}, "unpenalised": "x2"}],
)
def test_nuts_agrees_with_the_exact_posterior(options):
    exact, sampled = (
        und.BayesianRidge("y ~ .", sampler=how, **options).fit(CEMENT) for how in ("exact", "nuts")
    )
    table, draws, run = exact.coefficients, sampled.posterior.draws, sampled.convergence
    assert_array_less(abs(sampled.parameters - exact.parameters), 4 * table["std_error"] / run.ess_bulk**0.5)
    tails = np.column_stack(
        [draws.coefficients < table["lower"].to_numpy(), draws.coefficients > table["upper"].to_numpy()]
    )
    assert_allclose(tails.mean(axis=0), 0.025, atol=4 * np.sqrt(0.025 / run.ess_tail))
    assert (draws.scalars["sigma"] < exact.sigma).mean() == pytest.approx(0.5, abs=2 / run.ess_bulk**0.5)
    # About four Monte Carlo errors of a tail quantile: the draws differ between library versions.
    assert_allclose(sampled.intervals(kind="observation"), exact.intervals(kind="observation"), atol=1.2)
    assert sampled.df == pytest.approx(exact.df, abs=0.3)


def test_a_logistic_posterior_agrees_with_quadrature():
    data = eight_rows()
    fit = und.BayesianRidge("k + I(n - k) ~ x", prior_scale={"x": 0.2}, prior_mean=0.1).fit(data)
    a, b = (part.ravel() for part in np.meshgrid(np.linspace(-5, 3, 200), np.linspace(-0.5, 1.2, 200)))
    p = special.expit(a[:, None] + np.outer(b, data.x))
    shares = special.softmax(
        stats.binom.logpmf(data.k, data.n, p).sum(axis=1) + stats.norm.logpdf(b, 0.1, 0.2)
    )
    assert_allclose(fit.parameters, [shares @ a, shares @ b], rtol=0.04)
    assert_allclose(fit.coefficients.loc["x", "std_error"] ** 2, shares @ (b - shares @ b) ** 2, rtol=0.1)
    assert_allclose(fit.predict(), shares @ p, atol=0.01)
    assert fit.loglik == pytest.approx(stats.binom.logpmf(data.k, data.n, special.expit(fit.eta)).sum())
    assert fit.idata.sample_stats["diverging"].shape == (4, 1000)
    assert (fit.idata.observed_data.to_dataset().to_dataarray() == data.k.to_numpy()).all()
    assert {"prior_predictive", "posterior_spread"} <= set(fit.checks().index)
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)


def test_simulation_based_calibration():
    result = verdict(ranks("binomial", 15))
    assert result["p"] > 0.01
    assert result["cover"] > 0.85


def test_folds_of_any_width_share_one_compilation_and_a_seed_repeats():
    data, model = tc.datasets.load("pima").head(60), und.BayesianRidge("type ~ glu + g", chains=2, draws=500)
    data["g"] = ["rare", *"ab" * 29, "a"]
    first = model.fit(data, seed=3)
    compilations = graph.compiled.cache_info().misses
    assert pred.cross_validate(model, data, pred.KFold(3, 1), jobs=1).method == "refit"
    assert graph.compiled.cache_info().misses == compilations
    assert (model.fit(data, seed=3).posterior.draws.coefficients == first.posterior.draws.coefficients).all()
    assert (model.fit(data, seed=4).parameters != first.parameters).all()


def test_a_failed_run_is_repeated_and_then_reported(monkeypatch):
    model, reckless = und.BayesianRidge("y ~ .", sampler="nuts", draws=300), nuts.Attempt(30, 0.02, 1)
    monkeypatch.setattr(nuts, "ATTEMPTS", (reckless, nuts.Attempt(200, 0.9, 2)))
    assert model.fit(CEMENT).convergence[-2:] == (2, "")
    monkeypatch.setattr(nuts, "ATTEMPTS", (reckless, reckless))
    with pytest.warns(
        und.TwoCulturesWarning, match=r"After 2 attempts.*R-hat.*effective sample size.*diverged"
    ):
        assert "did not converge" in str(model.fit(CEMENT))


def test_an_interrupt_stops_the_sampler_and_leaves_nothing_running(monkeypatch, request):
    # A suite that a shell starts in the background inherits an ignored SIGINT.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    graph.compiled("gaussian", "normal")
    process, start = psutil.Process(), nuts.nutpie.sample
    children = process.children()

    def interrupted(*args, **options):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        return start(*args, **options)

    monkeypatch.setattr(nuts.nutpie, "sample", interrupted)
    with pytest.raises(KeyboardInterrupt):
        und.BayesianRidge("y ~ .", sampler="nuts", draws=200_000).fit(CEMENT)
    assert process.cpu_percent(0.2) < 20
    assert set(process.children()) <= set(children)


def test_flat_priors_that_separate_the_rows_are_refused():
    with pytest.raises(und.DataError, match=r"x.*no posterior"):
        und.BayesianRidge("I(x > 4) ~ x + w", unpenalised="x").fit(eight_rows())


def _reference(family, y, eta, at, w):
    if family in ("gaussian", "student_t"):
        return stats.t.logpdf(y, at.get("nu", np.inf), eta, at["sigma"] / np.sqrt(w))
    if family == "binomial":
        return w * stats.bernoulli.logpmf(y, special.expit(eta))
    if family == "poisson":
        return w * stats.poisson.logpmf(y, np.exp(eta))
    return w * stats.nbinom.logpmf(y, at["theta"], at["theta"] / (at["theta"] + np.exp(eta)))


@pytest.mark.parametrize(
    ("family", "response", "shape"),
    [
        ("gaussian", "y", "normal"),
        ("binomial", "b", "normal"),
        ("student_t", "y", "horseshoe"),
        ("poisson", "k", "laplace"),
        ("negative_binomial", "k", "normal"),
    ],
)
def test_the_whitened_and_the_plain_model_are_the_same_posterior(family, response, shape, monkeypatch):
    """Their log densities differ by the Jacobian between their coordinates, and a constant."""
    data = eight_rows()
    model = und.BayesianRidge(
        f"{response} ~ x + n + offset(b / 3)", family=family, prior=shape, weights="w", prior_mean={"x": 0.2}
    )
    design, _, prior = model._prepare(data)
    problem, plain = Standardised(design, prior), model.to_pymc(data)
    monkeypatch.setattr(
        graph,
        "compiled",
        lambda *kind: pytensor.function(*graph.whitened(*kind), mode=UNCOMPILED, on_unused_input="ignore"),
    )
    evaluate, arguments, start = graph.density(problem, Whitening.of(problem))
    outputs = [plain.logp(), *plain.replace_rvs_by_values([plain["beta"], plain["eta"]])]
    plain_density = pytensor.function(plain.value_vars, outputs, mode=UNCOMPILED)
    count, rng, gaps = len(problem.law.parameters) + 1, np.random.default_rng(0), []
    for x in start + rng.normal(0, 0.5, (3, len(start))):
        logp, _, values = evaluate(x, *arguments)
        beta, at, logs = (
            values[:3],
            dict(zip(problem.law.parameters, values[3:], strict=False)),
            x[count + 3 :],
        )
        local = {"normal": np.ones(3), "laplace": np.exp(logs / 2), "horseshoe": np.exp(logs)}[shape]
        scales = values[-1] * at.get("sigma", 1) * local[1:]
        point = [
            *x[:count],
            beta[:1] - problem.unpenalised_start()[:1],
            *[logs[1:]] * bool(len(logs)),
            beta[1:] / scales,
        ]
        theirs, coefficients, eta = plain_density(*point)
        moved = [evaluate(x + step, *arguments)[2][:3] - beta for step in np.eye(len(x))[count : count + 3]]
        # The intercept's local scale is idle in the whitened model.
        idle = (
            {"laplace": stats.expon, "horseshoe": stats.halfcauchy}[shape].logpdf(np.exp(logs[0])) + logs[0]
            if len(logs)
            else 0
        )
        gaps.append(logp - idle - theirs - np.linalg.slogdet(moved)[1] + np.log(scales).sum())
        assert_allclose(eta, design.matrix() @ coefficients + data.b / 3)
        assert_allclose(coefficients, problem.to_design(beta))
    assert_allclose(gaps, gaps[0], atol=1e-6)
    with plain:
        assert pm.Deterministic("twice", 2 * plain["beta"]) in plain.deterministics


@pytest.mark.parametrize("family", LAWS)
def test_each_law_is_scipys_and_draws_from_itself(family):
    law, rng, data = LAWS[family], np.random.default_rng(0), eight_rows()
    y, w = data["b" if family == "binomial" else "k"].to_numpy(float), data.w.to_numpy(float)
    at = {name: {"sigma": 1.5, "nu": 7.0, "theta": 2.0}[name] for name in law.parameters}
    rows, eta = Observed(y, w, np.ones(8)), np.linspace(-1, 2, 8)
    assert_allclose(law.log_density(rows, eta, at), _reference(family, y, eta, at, w))
    predictive = law.predictive(rows, np.tile(eta, (20_000, 1)), at)
    draws, spread = (
        predictive.sample(rng),
        predictive.family.spread(predictive.means[0], predictive.dispersions[0]),
    )
    assert_allclose(draws.mean(axis=0), law.mean(eta), atol=0.1)
    assert_allclose(draws.std(axis=0), spread * (1.4**0.5 if "nu" in at else 1), rtol=0.05)
    if family != "binomial":
        certain = Sampled(
            law, Draws(np.ones((2, 1)), {name: np.full(2, v) for name, v in at.items()}), {}, None
        )
        bounds = [certain.predictive(eta[:, None], np.zeros(8), w).quantile(tail) for tail in (0.1, 0.9)]
        assert_allclose(
            bounds, np.quantile(draws, [0.1, 0.9], axis=0), atol=1.001 if law.glm.discrete else 0.1
        )
