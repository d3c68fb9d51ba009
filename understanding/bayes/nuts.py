"""Sampling with nutpie, judged by R-hat, effective sample size and divergences, and repeated more strictly."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np
import nutpie
from arviz_stats.base import array_stats
from nutpie.compiled_pyfunc import from_pyfunc
from threadpoolctl import threadpool_limits

from understanding.arrays import Floats
from understanding.bayes.draws import Convergence, Draws, Sampled
from understanding.bayes.graph import Density, density
from understanding.bayes.whitening import Standardised, Whitening
from understanding.errors import FitError, counted, listing


class Attempt(NamedTuple):
    """Every `thin`-th draw is kept, so a longer run returns as many as were asked for."""

    tune: int
    target_accept: float
    thin: int


class Standard(NamedTuple):
    r_hat: float
    ess: float


ATTEMPTS = (Attempt(300, 0.8, 1), Attempt(600, 0.95, 2), Attempt(1000, 0.99, 4), Attempt(1000, 0.99, 12))
# Further attempts are only longer, and so serve only chains that are sound and nearly mixed.
_USUAL_ATTEMPTS, _NEARLY_MIXED = 3, 1.03
# Vehtari and others' limits for reported intervals; a fold needs only its posterior mean.
_REPORTED, _IN_A_FOLD = Standard(1.01, 400), Standard(1.05, 100)
_FOLD_CHAINS, _FOLD_DRAWS = 2, 300
# Below this size of design, threads would spend their time waiting for the interpreter's lock.
_CELLS_FOR_THREADS = 50_000
_RECORDED = ("diverging", "energy", "depth", "n_steps", "step_size", "logp")


def sample(problem: Standardised, chains: int, draws: int, seed: int) -> Sampled:
    # A trajectory amplifies rounding, which must therefore not depend on the number of threads.
    with threadpool_limits(1, "blas"):
        return _sample(problem, chains, draws, seed)


def _sample(problem: Standardised, chains: int, draws: int, seed: int) -> Sampled:
    prior, in_fold = problem.prior, problem.design.resampled
    if in_fold:
        chains, draws = min(chains, _FOLD_CHAINS), min(draws, _FOLD_DRAWS)
    if problem.groups is not None:
        problem.groups.require_room(chains * draws)
    target, width = density(problem, Whitening.of(problem)), len(problem.columns)
    for number, attempt in enumerate(ATTEMPTS, start=1):
        shows_progress = not in_fold and sys.stderr is not None and sys.stderr.isatty()
        trace = _run(target, attempt, chains, draws, np.random.default_rng([seed, number]), shows_progress)
        values = trace.posterior["values"].to_numpy()[:, :: attempt.thin].reshape(chains * draws, -1)
        values, of_groups = np.hsplit(values, [width + len(problem.law.parameters) + 1])
        effects, spreads = None, dict[str, Floats]()
        if problem.groups is not None:
            effects, spreads = problem.groups.read(of_groups, np.random.default_rng([seed, 0]))
        others = dict(zip(problem.law.parameters, values[:, width:].T, strict=False))
        tau = prior.tau(others.get("sigma", np.ones(len(values))), values[:, -1])
        found = Draws(problem.to_design(values[:, :width]), prior.scalars(tau, others) | spreads, effects)
        record = {name: trace.sample_stats[name].to_numpy() for name in _RECORDED}
        # A divergence between kept draws is marked on the kept one.
        diverging = record["diverging"].reshape(chains, draws, -1).any(axis=2)
        record = {name: value[:, :: attempt.thin] for name, value in record.items()} | {
            "diverging": diverging
        }
        watched = np.column_stack([found.coefficients, *([] if in_fold else found.scalars.values())])
        convergence = judge(
            watched[:, np.ptp(watched, axis=0) > 0].T.reshape(-1, chains, draws),
            int(diverging.sum()),
            number,
            _IN_A_FOLD if in_fold else _REPORTED,
        )
        is_promising = convergence.r_hat < _NEARLY_MIXED and not convergence.divergences
        if not convergence.failure or (number >= _USUAL_ATTEMPTS and not is_promising):
            break
    return Sampled(problem.law, found, record, convergence)


def judge(values: Floats, divergences: int, attempts: int, standard: Standard = _REPORTED) -> Convergence:
    """`values` are parameters by chains by draws."""
    r_hat, bulk, tail = np.inf, 0.0, 0.0
    if len(values):
        with np.errstate(all="ignore"):
            r_hat = float(np.max(array_stats.rhat(values)))
            bulk = float(np.min(array_stats.ess(values, method="bulk")))
            tail = float(np.min(array_stats.ess(values, method="tail", prob=0.05)))
    faults = {
        f"R-hat is {r_hat:.3f} (it should be below {standard.r_hat})": not r_hat < standard.r_hat,
        f"the effective sample size is {min(bulk, tail):,.0f} (it should reach {standard.ess})": not min(
            bulk, tail
        )
        >= standard.ess,
        f"{counted(divergences, 'draw')} diverged": divergences > 0,
    }
    return Convergence(
        r_hat, bulk, tail, divergences, attempts, listing(text for text, found in faults.items() if found)
    )


def _run(
    target: Density, attempt: Attempt, chains: int, draws: int, rng: np.random.Generator, shows_progress: bool
) -> Any:
    evaluate, arguments, start = target

    def logp(x: Floats) -> tuple[float, Floats]:
        value, gradient, _ = evaluate(x, *arguments)
        return float(value), gradient

    def expand(x: Floats) -> dict[str, Floats]:
        return {"values": evaluate(x, *arguments)[2]}

    model = from_pyfunc(
        len(start),
        lambda: logp,
        lambda *_: expand,
        [np.dtype(float)],
        [expand(start)["values"].shape],
        ["values"],
        make_initial_point_fn=lambda seed: start + np.random.default_rng(seed).uniform(-1, 1, len(start)),
    )
    # Left to block, nutpie would swallow an interrupt and return the draws so far.
    running = nutpie.sample(
        model,
        draws=draws * attempt.thin,
        tune=attempt.tune,
        chains=chains,
        cores=None if arguments[0].size >= _CELLS_FOR_THREADS else 1,
        seed=int(rng.integers(2**62)),
        target_accept=attempt.target_accept,
        save_warmup=False,
        progress_bar=shows_progress,
        blocking=False,
    )
    try:
        return running.wait()
    except RuntimeError as error:
        raise FitError(f"The sampler stopped: {error}. Try a tighter prior, or fewer terms.") from error
    except BaseException:
        running.cancel()
        raise
