"""Families with further parts or shapes, on 100,000 rows, beside statsmodels and R. statsmodels gets ready designs."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import patsy
from scipy.special import expit

import understanding as und
from benchmarks.harness import Race, Workload, in_r

MEAN, FURTHER = "x0 + x1 + x2 + x3 + x4 + x5 + h", "x0 + x1"
ROWS = 100_000


def table(n=ROWS):
    """A response for each family, from the same predictors."""
    rng = np.random.default_rng(0)
    x, h = rng.normal(size=(n, 6)), rng.integers(5, size=n)
    eta, other = x @ rng.normal(0, 0.2, 6) + rng.normal(0, 0.3, 5)[h], 0.5 * x[:, 0] - 0.4 * x[:, 1]
    mean, is_seen, share = np.exp(1 + eta), rng.random(n) > expit(other - 1), expit(eta)
    return pd.DataFrame(x, columns=[f"x{k}" for k in range(6)]).assign(
        h=pd.Series(np.array(list("abcde"))[h], dtype="str"),
        poisson=is_seen * rng.poisson(mean),
        negative_binomial=is_seen * rng.negative_binomial(2, 2 / (2 + mean)),
        tweedie=rng.gamma(rng.poisson(np.sqrt(mean) / 1.5), 1.5 * np.sqrt(mean)),
        beta=rng.beta(12 * share, 12 * (1 - share)),
        student_t=eta + rng.standard_t(4, n),
        gaussian=eta + np.exp(other / 2) * rng.normal(size=n),
    )


def _is_as_high(ours, theirs):
    # A peer may stop short of the maximum, but not by much.
    assert -1e-3 < ours - float(np.ravel(theirs)[0]) < 1, (ours, theirs)


def _ours(frame, family, **options):
    fit = und.fit(f"{family} ~ {MEAN}", frame, family=family, **options)
    assert fit.coefficients["std_error"].notna().all()
    return fit.loglik


def _statsmodels(kind, y, x, z):
    import statsmodels.api as sm
    from statsmodels.miscmodels.tmodel import TLinearModel
    from statsmodels.othermod.betareg import BetaModel

    make = {
        "zero_inflation poisson": lambda: sm.ZeroInflatedPoisson(y, x, z),
        "zero_inflation negative_binomial": lambda: sm.ZeroInflatedNegativeBinomialP(y, x, z),
        "beta": lambda: BetaModel(y, x),
        "student_t": lambda: TLinearModel(y, x),
    }
    with warnings.catch_warnings(action="ignore"):
        return make[kind]().fit(method="bfgs", maxiter=500, disp=False).llf


def against_statsmodels(family, setting=None):
    frame = table()
    x, z = (np.asarray(patsy.dmatrix(terms, frame.astype({"h": "category"}))) for terms in (MEAN, FURTHER))
    peer = partial(_statsmodels, f"{setting or ''} {family}".strip(), frame[family].to_numpy(), x, z)
    return Race(
        partial(_ours, frame, family, **{setting: f"~ {FURTHER}"} if setting else {}), peer, _is_as_high
    )


def against_r(family, setting, library, call):
    frame = table()
    peer = partial(
        in_r, frame, library, call.format(f"{family} ~ {MEAN}", FURTHER), "as.numeric(logLik(result))"
    )
    return Race(
        partial(_ours, frame, family, **{setting: f"~ {FURTHER}"} if setting else {}), peer, _is_as_high
    )


def _name(family, setting):
    return f"{family}{f' with {setting}' if setting else ''}, {ROWS:,} rows"


_IN_STATSMODELS = [
    ("poisson", "zero_inflation"),
    ("negative_binomial", "zero_inflation"),
    ("beta", None),
    ("student_t", None),
]
_IN_R = [
    ("poisson", "zero_inflation", "pscl", "zeroinfl({} | {}, d)"),
    ("negative_binomial", "zero_inflation", "pscl", "zeroinfl({} | {}, d, dist = 'negbin')"),
    ("poisson", "hurdle", "pscl", "hurdle({} | {}, d)"),
    ("negative_binomial", "hurdle", "pscl", "hurdle({} | {}, d, dist = 'negbin')"),
    ("tweedie", None, "glmmTMB", "glmmTMB({}, d, tweedie())"),
    ("beta", None, "glmmTMB", "glmmTMB({}, d, beta_family())"),
    ("student_t", None, "glmmTMB", "glmmTMB({}, d, t_family())"),
    ("gaussian", "dispersion", "glmmTMB", "glmmTMB({}, d, dispformula = ~ {})"),
]
WORKLOADS = [
    *(
        Workload(_name(*case), "statsmodels", 2, 5, partial(against_statsmodels, *case))
        for case in _IN_STATSMODELS
    ),
    *(Workload(f"{_name(*case[:2])}, in R", case[2], 2, 10, partial(against_r, *case)) for case in _IN_R),
]
