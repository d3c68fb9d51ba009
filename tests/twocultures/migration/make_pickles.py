"""Make pickles_0_1_0.tar.xz: a pickle of each kind of fit, and what it predicted and printed.

Run it on the code of release 0.1.0, commit b88e16c:

    mkdir old && git archive b88e16c | tar -x -C old
    PYTHONPATH=old python tests/twocultures/migration/make_pickles.py
"""

import io
import json
import pickle
import tarfile
import warnings
from contextlib import suppress
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import prediction as pred
import twocultures as tc
import understanding as und


def sample(n, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 3, n), "g": rng.choice(list("abc"), n)})
    data["y"] = np.exp(0.4 * data.x + rng.normal(0, 0.2, n))
    data["b"] = np.where(rng.logistic(size=n) < 1.5 * data.x, "yes", "no")
    data["c"] = np.array(["1 low", "2 mid", "3 top"])[np.digitize(data.x + rng.logistic(size=n), [-0.7, 0.7])]
    data["k"], data["f"] = rng.negative_binomial(3, 3 / (3 + 3 * data.y * data.z)), rng.poisson(5, n) + 1
    data["gaps"], data["a.b"] = data.x.where(data.z > 1.5), data.z**2
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data.f * 30, "D")
    return data.round(dict.fromkeys(("x", "z", "y", "gaps", "a.b"), 3))


NUMBER, LOG, EVENT, CLASSES = (f"{left} ~ x + z + g" for left in ("y", "log(y)", "b", "c"))
COUNT = "k ~ x + g + offset(log(z))"
MODELS = {
    "linear": und.Regression(NUMBER),
    "logged": und.Regression(LOG),
    "bases": und.Regression("sqrt(y) ~ ns(x, df=3) + bs(z, df=4) + C(g, Sum) + poly(k, 2) + cr(f, df=3)"),
    "names": und.Regression("y ~ scale(x):g + poly(z, 2, raw=True) + gaps + day + log(a.b)"),
    "aliased": und.Regression("y ~ x + I(2 * x) + g"),
    "own_function": und.Regression("y ~ half(x)", functions={"half": np.tanh}),
    "weighted": und.Regression(NUMBER, weights="z", covariance="hc3"),
    "clustered": und.Regression(NUMBER, groups="f"),
    "clustered_hc2": und.Regression(NUMBER, groups="f", covariance="hc2"),
    "clustered_logit": und.Regression(EVENT, groups="f"),
    "logit": und.Regression(EVENT),
    "weighted_probit": und.Regression(EVENT, link="probit", weights="f", event="no"),
    "separated": und.Regression("I((b == 'yes') | (g == 'c')) ~ x + g"),
    "trials": und.Regression("k + f ~ x + g"),
    "firth": und.Regression(EVENT, method="firth"),
    "min_chi2": und.Regression("k + f ~ x + g", method="min_chi2"),
    "added_offset": und.Regression(COUNT),
    "poisson": und.Regression(COUNT, "poisson"),
    "quasipoisson": und.Regression(COUNT, "quasipoisson"),
    "negative_binomial": und.Regression(COUNT, "negative_binomial"),
    "gamma": und.Regression(NUMBER, "gamma"),
    "inverse_gaussian": und.Regression("I(y + 3) ~ x", "inverse_gaussian"),
    "multinomial": und.Regression(CLASSES),
    "ordinal": und.Regression(CLASSES, "ordinal"),
    "lda": und.LDA(CLASSES),
    "ridge": und.Ridge(LOG),
    "ridge_logit": und.Ridge(EVENT, 2.0, weights="f"),
    "lasso": und.Lasso(NUMBER),
    "elastic_net": und.ElasticNet(COUNT, 0.05, family="poisson"),
    "pcr": und.PCR(NUMBER, 2),
    "pls": und.PLS(NUMBER),
    "bayes_exact": und.BayesianRidge(NUMBER),
    "bayes_sampled": und.BayesianRidge("k ~ x", family="negative_binomial", draws=100, chains=2),
    "additive": und.Additive("y ~ s(x) + g"),
    "additive_logit": und.Additive("b ~ s(x, k=4) + s(z, k=4):g"),
    "stepwise": und.Stepwise(NUMBER),
    "learner": pred.Learner(NUMBER, ExtraTreesRegressor(2, max_depth=3)),
    "learner_pipeline": pred.Learner(EVENT, make_pipeline(StandardScaler(), LogisticRegression())),
    "learner_boosted": pred.Learner(EVENT, GradientBoostingClassifier(n_estimators=3)),
    "neighbours": pred.Learner(NUMBER, KNeighborsRegressor()),
    "tree": pred.Tree(EVENT),
    "tree_logged": pred.Tree(LOG),
    "forest": pred.Forest(CLASSES, trees=3),
    "boosting": pred.Boosting(NUMBER, rounds=4),
    "boosting_classes": pred.Boosting(CLASSES, rounds=2),
    "boosting_counts": pred.Boosting(COUNT, family="poisson", rounds=3),
    "svm": pred.SVM(LOG),
    "svm_classes": pred.SVM(CLASSES),
    "network": pred.NeuralNet(EVENT, hidden=3, networks=2),
    "mars": pred.MARS(NUMBER),
    "mars_logit": pred.MARS(EVENT),
    "committee": pred.Committee([NUMBER, pred.Tree(NUMBER)]),
    "tuned": pred.Tuned(und.Ridge(NUMBER), {"penalty": [10.0, 1.0]}, plan=pred.KFold(3, 1), metric="mae"),
    "tuned_splitter": pred.Tuned(und.Lasso(EVENT), {"penalty": [0.1, 0.01]}, plan=KFold(3)),
    "thresholded": pred.Thresholded(EVENT, {"yes": 3, "no": 1}),
    "term_search": tc.TermSearch(NUMBER, max_terms=2),
    "imputed": pred.Imputed(und.Regression("b ~ gaps + g")),
    "dask_printed": und.Regression(LOG),
    "dask": und.Regression(EVENT),
    "dask_ridge": und.Ridge(NUMBER, 1.0),
}


def numbers(table):
    return np.asarray(table, dtype=float).tolist()


def main():
    warnings.simplefilter("ignore")
    data, new, expected = sample(60, 5), sample(6, 6), {}
    new["x"] *= 2
    members = {"new.csv": new.to_csv(index=False).encode()}
    for k, (name, model) in enumerate(MODELS.items()):
        rows = data.set_axis([f"person {row}" for row in data.index]) if k % 3 else data
        fit = model.fit(dd.from_pandas(data, 2) if name.startswith("dask") else rows, seed=1)
        # A fit's pickle holds whatever it had computed, so some are printed first.
        if k % 2:
            str(fit), fit.predict(new)
        members[f"{name}.pkl"] = pickle.dumps(fit, (4, 5, 4, 2)[k % 4])
        own = expected[name] = {"predicted": numbers(fit.predict(new)), "aic": fit.aic, "printed": str(fit)}
        with suppress(AttributeError, und.TwoCulturesError):
            own["coefficients"] = numbers(fit.coefficients.filter(["estimate", "std_error"]))
            own["intervals"] = numbers(fit.intervals(new))
    members["expected.json"] = json.dumps(expected).encode()
    with tarfile.open(Path(__file__).with_name("pickles_0_1_0.tar.xz"), "w:xz") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    main()
