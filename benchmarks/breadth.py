"""Time every public function on inputs of several shapes: ``python -m benchmarks.breadth [WORD ...]``.

Each call runs in a process of its own, after a warm-up on 200 rows. A call that is refused shows as "refused",
and one that passes the time limit as "slow".
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import prediction as pred
import twocultures as tc
import understanding as und
from benchmarks.harness import SPEED_PAGE
from manual.measure import write

# Rows, numeric columns and levels of the factor.
SHAPES = {
    "200": (200, 6, 5),
    "20,000": (20_000, 6, 5),
    "100,000": (100_000, 6, 5),
    "1,000,000": (1_000_000, 6, 5),
    "1,000 columns": (5_000, 1_000, 5),
    "500 levels": (20_000, 6, 500),
}
Y, B, K, C = (f"{response} ~ . - y - b - k - c" for response in "ybkc")


def sample(rows, columns, levels):
    """Skewed, correlated columns in unequal units, and a factor with unequal levels."""
    rng = np.random.default_rng(7)
    z = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    shares = 1 / np.sqrt(np.arange(1, levels + 1))
    g = rng.choice(levels, rows, p=shares / shares.sum())
    signal = 0.5 * z[:, 0] + 0.3 * z[:, 1] ** 2 - 0.3 * z[:, 2] * z[:, 3] + rng.normal(0, 0.3, levels)[g]
    data = pd.DataFrame(z).add_prefix("x").assign(x0=np.exp(z[:, 0] / 2), x1=2000 + 10 * z[:, 1])
    return data.assign(
        g=pd.Series(np.array([f"level {k}" for k in range(levels)])[g], dtype="str"),
        y=signal + rng.normal(size=rows),
        b=rng.logistic(size=rows) < signal,
        k=rng.negative_binomial(3, 3 / (3 + np.exp(signal / 2))),
        c=pd.Categorical.from_codes(np.digitize(signal + rng.logistic(size=rows), [-0.5, 1]), list("pqr")),
    )


def numbers(data):
    return data.filter(regex="^x")


def hundred_formulas(data):
    rng, names = np.random.default_rng(0), [*numbers(data), "g"]
    return {
        str(k): "y ~ " + " + ".join(rng.choice(names, rng.integers(2, 7), replace=False)) for k in range(100)
    }


def fitted(model):
    return lambda data: str(model.fit(data))


def in_a_folder(call):
    def run(data):
        with tempfile.TemporaryDirectory() as folder:
            return call(data, Path(folder))

    return run


THREE = ["y ~ x0", "y ~ log(x0) + x1 + g", Y]
CALLS = {
    "fit, gaussian": fitted(und.Regression(Y)),
    "fit, binomial": fitted(und.Regression(B)),
    "fit, negative binomial": fitted(und.Regression(K, "negative_binomial")),
    "fit, multinomial": fitted(und.Regression(C)),
    "fit, ordinal": fitted(und.Regression("ordered(c, ['p', 'q', 'r']) ~ . - y - b - k - c")),
    "fit, Firth": fitted(und.Regression(B, method="firth")),
    "fit, HC3": fitted(und.Regression(Y, covariance="hc3")),
    "intervals": lambda data: und.fit(Y, data).intervals(data, "observation"),
    "anova, binomial": lambda data: und.fit(B, data).anova(),
    "confint, binomial": lambda data: und.fit(B, data).confint(names="x0"),
    "checks": lambda data: und.fit(Y, data).checks(),
    "effects, binomial": lambda data: und.fit(B, data).effects(),
    "correlations": lambda data: str(und.correlations(Y + " - g", data)),
    "LDA": fitted(und.LDA(C)),
    "Additive": fitted(und.Additive("y ~ s(x0) + s(x1) + g")),
    "Stepwise": lambda data: und.Stepwise(Y, "bic", "forward").fit(data),
    "all_subsets": lambda data: str(und.all_subsets(Y, data)),
    "Ridge": fitted(und.Ridge(Y)),
    "Ridge, binomial": fitted(und.Ridge(B)),
    "Lasso": fitted(und.Lasso(Y)),
    "Lasso, binomial": fitted(und.Lasso(B)),
    "PCR": fitted(und.PCR(Y)),
    "PLS": fitted(und.PLS(Y)),
    "BayesianRidge": fitted(und.BayesianRidge(Y)),
    "pca": lambda data: str(und.pca(numbers(data))),
    "ca": lambda data: str(und.ca(data, "g", "c")),
    "mds": lambda data: str(und.mds(numbers(data))),
    "cross_validate, gaussian": lambda data: pred.cross_validate(Y, data).interval,
    "cross_validate, binomial": lambda data: pred.cross_validate(B, data).interval,
    "cross_validate, AUC": lambda data: pred.cross_validate(B, data, metric="auc").interval,
    "cross_validate, log(y)": lambda data: pred.cross_validate("log(x0) ~ . - c", data).interval,
    "cross_validate, spline": lambda data: pred.cross_validate("y ~ ns(x1, 4) + x0 + g", data).interval,
    "cross_validate, leave one out": lambda data: pred.cross_validate(Y, data, pred.LeaveOneOut()).interval,
    "evaluate": lambda data: str(pred.evaluate(und.fit(Y, data), data)),
    "Tree": fitted(pred.Tree(Y)),
    "Forest": fitted(pred.Forest(Y)),
    "Boosting": fitted(pred.Boosting(Y)),
    "SVM": fitted(pred.SVM(Y)),
    "NeuralNet": fitted(pred.NeuralNet(Y)),
    "MARS": fitted(pred.MARS(Y)),
    "Committee": fitted(pred.Committee(THREE)),
    "Imputed": lambda data: str(pred.Imputed(Y).fit(data.assign(x0=data.x0.where(data.x2 < 1)))),
    "Tuned": fitted(pred.Tuned(und.Ridge(Y))),
    "Thresholded": fitted(pred.Thresholded(B)),
    "roc": lambda data: str(pred.roc(data.b, data.x0)),
    "learning_curve": lambda data: str(pred.learning_curve(Y, data)),
    "three formulas, cross-validated": lambda data: [pred.cross_validate(f, data).interval for f in THREE],
    "three formulas, compared": lambda data: str(tc.compare(THREE, data)),
    "100 formulas, compared": lambda data: str(tc.compare(hundred_formulas(data), data, pred.KFold(10, 1))),
    "suggest": lambda data: str(tc.suggest("y ~ x0 + x1 + x2 + x3 + g", data)),
    "report": in_a_folder(lambda data, folder: tc.compare(THREE, data).report(folder / "report.html")),
}


def _run(name, shape, clock, results):
    try:
        CALLS[name](sample(*SHAPES["200"]))
        data = sample(*SHAPES[shape])
        start = clock()
        CALLS[name](data)
        results.put((clock() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3))
    except und.TwoCulturesError:
        results.put(("refused", None))
    except Exception:
        results.put(("FAILED", None))
        raise


def measure(name, shape, clock, limit):
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    process = context.Process(target=_run, args=(name, shape, clock, results))
    process.start()
    process.join(limit)
    process.kill()
    return (f"over {limit:g}", None) if results.empty() else results.get()


def start_up():
    """`twocultures compare` on a small file, over importing statsmodels: the best of five runs of each."""
    with tempfile.TemporaryDirectory() as folder:
        sample(*SHAPES["200"]).to_csv(path := Path(folder) / "small.csv", index=False)
        commands = [["-m", "twocultures", "compare", str(path), *THREE[:2]], ["-c", "import statsmodels.api"]]
        times = []
        for command in commands * 5:
            start = time.perf_counter()
            subprocess.run([sys.executable, *command], check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return min(times[::2]), min(times[1::2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only calls whose name contains one of these")
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--cpu", action="store_true", help="measure processor time, for a busy machine")
    parser.add_argument("--limit", type=float, default=12, help="seconds allowed for each call")
    parser.add_argument("--write", action="store_true", help=f"put the table in {SPEED_PAGE.name}")
    options = parser.parse_args()
    if options.write and (options.words or options.shapes != list(SHAPES)):
        parser.error("--write needs every call and shape")
    clock = time.process_time if options.cpu else time.perf_counter
    # Loaded once here, these need not be loaded by every process.
    import matplotlib.figure  # noqa: F401
    import sklearn.ensemble  # noqa: F401

    lines = []
    for line in table(options.words, options.shapes, clock, options.limit):
        print(line, flush=True)
        lines.append(line)
    if options.write:
        write(SPEED_PAGE, "python -m benchmarks.breadth", "\n".join(lines))


def table(words, shapes, clock, limit):
    yield f"| Seconds (peak MB) | {' | '.join(shapes)} |\n|---|" + "--:|" * len(shapes)
    for name in CALLS:
        if not words or any(word in name for word in words):
            cells = [measure(name, shape, clock, limit) for shape in shapes]
            shown = [
                seconds if memory is None else f"{seconds:.3g} ({memory:,.0f})" for seconds, memory in cells
            ]
            yield f"| {name} | {' | '.join(shown)} |"
    if not words:
        ours, theirs = start_up()
        yield f"\nThe command on a small file: {ours:.2f} s, {ours / theirs:.2f} of importing statsmodels.api."


if __name__ == "__main__":
    main()
