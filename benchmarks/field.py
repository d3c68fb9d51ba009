"""The field trial: every model, on real tables as they come.

    python -m benchmarks.field --fits 3000 --seed 1
    python -m benchmarks.field --comparisons 200 --seed 1 --show 40   # and print the first 40
    python -m benchmarks.field --seed 1 --table MASS::Boston   # one table's cases again, with tracebacks

Each fit is refused on purpose, or it passes the convergence check, agrees with statsmodels where that converges,
prints, exports and pickles, and its shortcut equals refitting. Anything else is a fault, as is taking five minutes,
and the exit status is then 1.
Each comparison is refused on purpose, or has a verdict that agrees with its table and no impossible bound.
"""

import argparse
import json
import pickle
import re
import signal
import sys
import threading
import time
import traceback
import warnings
import zlib
from collections import Counter
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

import prediction as pred
import twocultures as tc
import understanding as und
from benchmarks import field_comparisons, oracles, real_tables
from benchmarks.catalogue import ENTRIES
from benchmarks.field_shipping import require_shipped
from twocultures.report.estimates import has_coefficients
from twocultures.report.footnotes import caveats_of, footnote
from understanding.data.dataset import Dataset

CASES_IN_A_TABLE = 6
_MOST_SCORED = 20_000
_LARGEST = 12
_MOST_SECONDS = 300
# Rows times columns, beyond which a report's checks and effects are left out.
_REPORTED_CELLS = 100_000


class Outcome(NamedTuple):
    """`status` is "passed", "refused" or "fault". `compared` says that statsmodels had an answer."""

    case: str
    status: str
    detail: str = ""
    compared: bool = False
    seconds: float = 0.0


class Fault(Exception):
    pass


def cases(table, seed, count=CASES_IN_A_TABLE, most_rows=None, only=""):
    """Models with their rows. They depend on the seed and the table alone."""
    rng, found = np.random.default_rng([seed, zlib.crc32(table.name.encode())]), []
    for k in rng.permutation(len(ENTRIES)):
        entry = ENTRIES[k]
        if len(found) == count or (formula := table.formula(entry.response, rng, entry.smooth)) is None:
            continue
        model, data, most = entry.make(formula), table.data, min(entry.most_rows, most_rows or np.inf)
        if not re.search(only, repr(model)):
            continue
        weights = [name for name in table.spare(formula, table.numbers) if data[name].min() > 0]
        groups = [name for name in table.spare(formula, table.factors) if table.distinct(name) > 10]
        luck = rng.random()
        if luck < 0.1 and weights:
            model = model.with_defaults(weights=weights[0])
        elif luck > 0.85 and groups:
            model = model.with_defaults(groups=groups[0])
        found.append((model, data.sample(most, random_state=seed).sort_index() if len(data) > most else data))
    return found


def try_case(name, model, data, verbose=False):
    return _attempt(f"{name}: {model!r}", partial(_examine, model, data), verbose)


@contextmanager
def _in_time():
    """A case that hangs is a fault, and must not hold up the others. Only a main thread can be interrupted."""

    def late(*_):
        raise Fault(f"took over {_MOST_SECONDS} s")

    if threading.current_thread() is not threading.main_thread() or sys.platform == "win32":
        yield
        return
    before = signal.signal(signal.SIGALRM, late)
    signal.alarm(_MOST_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


def _attempt(case, examine, verbose):
    started = time.perf_counter()
    try:
        with _in_time(), warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            warnings.simplefilter("ignore", und.TwoCulturesWarning)
            status, detail, compared = examine()
    except Exception as error:
        if verbose:
            traceback.print_exc()
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = (
            ""
            if isinstance(error, Fault)
            else f" ({type(error).__name__} in {place.name}, line {place.lineno})"
        )
        status, detail, compared = "fault", f"{error}{where}", False
    return Outcome(re.sub(r", \w+=None", "", case), status, detail, compared, time.perf_counter() - started)


def _examine(model, data):
    try:
        fit = model.fit(data)
    except und.TwoCulturesError as error:
        return "refused", str(error), False
    if not fit.converged:
        raise Fault("did not converge")
    difference = oracles.disagreement(fit) if isinstance(fit, und.RegressionFit) else None
    if difference:
        raise Fault(difference)
    if isinstance(fit, und.RegressionFit) and (wrong := oracles.wrong_test(fit)):
        raise Fault(wrong)
    _require_shown(fit)
    some = data.iloc[:: len(data) // 200 + 1]
    try:
        fit.predict(some, unseen="average")
    except und.TwoCulturesError:
        # A row that was dropped is a new one, and may be refused on purpose. The fit's own rows may not.
        some = data.loc[fit.design.data.index].iloc[:: fit.design.n // 200 + 1]
    expected = fit.predict(some, unseen="average")
    for copy in (pickle.loads(pickle.dumps(fit)), fit.without_rows()):
        np.testing.assert_allclose(copy.predict(some, unseen="average"), expected, rtol=1e-12)
    require_distribution(fit, some)
    require_shipped(fit, some)
    _require_shortcut(model, data)
    if isinstance(fit, und.RegressionFit) and fit.target.outcome == "number" and len(data) <= _MOST_SCORED:
        _require_shortcut(model, data, "log_score")
    return "passed", ", ".join(problem.kind for problem in fit.problems), difference is not None


def _require_shown(fit):
    if re.search(r"\b(nan|NaN)\b", str(fit)):
        raise Fault("prints nan")
    fit._repr_html_()
    json.loads(tc.to_json(fit))
    if fit.n * fit.design.encoding.width < _REPORTED_CELLS:
        tc.to_markdown(fit)
        require_tabled(fit)


def require_tabled(fit):
    """A paper's table holds every coefficient, under no name of patsy's, and the fit's caveats."""
    tc.methods(fit)
    if not has_coefficients(fit):
        return
    table = tc.coefficient_table(fit, basis=True, p_values=True, digits=4)
    shown, *notes = table.summary().blocks
    body = shown.frame.iloc[: -shown.footer, 0]
    if (~body.isin(["", "Reference"])).sum() != len(fit.coefficients) or any(
        "[T." in name for name in body.index
    ):
        raise Fault("its table loses or misnames a coefficient")
    texts = {note.text for note in notes}
    for caveat in caveats_of(fit):
        # A footnote drops advice and relabels names, but it keeps the finding's heading and its counts.
        finding, text = re.split(r"\. |; |: try |, and \.", caveat)[0], footnote(caveat, table.wording)
        kept = re.findall(r"\A\w+(?=:)|(?<= )\d[\d,.]*%?(?= [a-z])", finding)
        if text not in texts or not all(word in text for word in kept):
            raise Fault("its table loses a caveat")


def require_distribution(fit, new):
    """Wherever a number is predicted and determined, its quantiles invert its `cdf` and lie in order."""
    # An exact fit's spread lies below the resolution of its mean, where no cdf can be inverted.
    if fit.target.outcome != "number" or any(problem.kind == "exact" for problem in fit.problems):
        return
    try:
        found, bounds = (
            fit.distribution(new, unseen="average"),
            fit.intervals(new, "observation", unseen="average"),
        )
    except und.TwoCulturesError:
        return
    is_known = bounds.estimate.notna().to_numpy() & ~fit.undetermined_rows(Dataset.of(new), "average")
    if fit.model.weights is not None:
        is_known &= (new[fit.model.weights] > 0).to_numpy()
    high = found.quantile(0.8).to_numpy()
    if not (bounds.lower <= bounds.upper).to_numpy()[is_known].all():
        raise Fault("an observation has no interval")
    shares = found.cdf(high).to_numpy()[is_known]
    if not (shares > 0.79).all() or np.isnan(found.log_density(high).to_numpy()[is_known]).any():
        raise Fault(f"the cdf at the 80% quantile is {shares.min():.3g}, or the density there is missing")


def _require_shortcut(model, data, metric=None):
    """To 1e-5 of the predictions' spread. A refusal must be the same either way."""
    found = []
    for method in ("auto", "refit"):
        try:
            risk = pred.cross_validate(model, data, pred.KFold(3, 1), metric=metric, method=method, jobs=1)
        except und.TwoCulturesError as error:
            found.append(error)
        else:
            found.append(
                risk.table.predicted if metric is None else risk.table.for_metric(risk.scorer)[0].needed[1]
            )
            if risk.method == "refit":
                return
    quick, slow = found
    if isinstance(quick, Exception) != isinstance(slow, Exception):
        raise Fault(
            f"only one of the shortcut and refitting refuses: {quick if isinstance(quick, Exception) else slow}"
        )
    if not isinstance(quick, Exception) and not np.allclose(
        quick, slow, rtol=1e-5, atol=1e-5 * np.std(slow) + 1e-9
    ):
        raise Fault(f"the shortcut is up to {np.abs(quick - slow).max():.3g} from refitting")


def try_table(package, item, seed, most_rows=None, verbose=False, only=""):
    table = real_tables.Table.load(package, item)
    return [
        try_case(table.name, *case, verbose) for case in cases(table, seed, most_rows=most_rows, only=only)
    ]


def trial(fits, seed, jobs=1, largest=_LARGEST, most_rows=None, only=""):
    """Outcomes, table by table, until there are so many."""
    names = real_tables.draw(len(real_tables.index()), np.random.default_rng(seed), largest)
    done = 0
    for first in range(0, len(names), 10 * jobs):
        tasks = [
            delayed(try_table)(*name, seed, most_rows, only=only) for name in names[first : first + 10 * jobs]
        ]
        for outcomes in Parallel(jobs, return_as="generator")(tasks):
            yield from outcomes
            done += len(outcomes)
        if done >= fits:
            return


def _compare(models, data, plan, options):
    try:
        study = tc.compare(models, data, plan, jobs=1, **options)
        printed = str(study)
    except und.TwoCulturesError as error:
        return "refused", str(error), False
    if faults := list(field_comparisons.faults(study)):
        raise Fault(f"{'; '.join(faults)}\n{printed}")
    return "passed", printed, False


def try_comparison(package, item, seed, most_rows=None, verbose=False):
    """One outcome, whose detail is the printed comparison; or none, if the table suits no formula."""
    table = real_tables.Table.load(package, item)
    if (case := field_comparisons.case(table, seed, most_rows)) is None:
        return []
    return [_attempt(f"{table.name}: {case[0]!r}, {case[3]}", partial(_compare, *case), verbose)]


def comparisons(count, seed, most_rows=None):
    """Outcomes, one for each table, until so many were not refused."""
    for name in real_tables.draw(len(real_tables.index()), np.random.default_rng(seed)):
        for outcome in try_comparison(*name, seed, most_rows):
            yield outcome
            count -= outcome.status != "refused"
        if not count:
            return


def _report_comparisons(stream, show):
    counts = Counter()
    for outcome in stream:
        counts[outcome.status] += 1
        if outcome.status != "passed" or counts["passed"] <= show:
            print(f"{outcome.status} {outcome.case}\n{outcome.detail}\n", flush=True)
    print(f"{counts.total():,} comparisons: {dict(counts)}")
    return int(counts["fault"] > 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fits", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--largest", type=int, default=_LARGEST, help="how many of the largest tables come first"
    )
    parser.add_argument(
        "--only", default="", help="a pattern that the model must match, such as tweedie|Quantile"
    )
    parser.add_argument("--table", help="package::name")
    parser.add_argument("--comparisons", type=int, help="make so many comparisons in place of the fits")
    parser.add_argument("--show", type=int, default=0, help="how many comparisons to print")
    options = parser.parse_args()
    if options.comparisons and options.table:
        return _report_comparisons(try_comparison(*options.table.split("::"), options.seed, verbose=True), 1)
    if options.comparisons:
        return _report_comparisons(comparisons(options.comparisons, options.seed), options.show)
    if options.table:
        stream = try_table(*options.table.split("::"), options.seed, verbose=True, only=options.only)
    else:
        stream = trial(options.fits, options.seed, options.jobs, options.largest, only=options.only)
    outcomes = []
    for outcome in stream:
        outcomes.append(outcome)
        if outcome.status == "fault" or options.table or outcome.seconds > 30:
            print(
                f"{outcome.status} ({outcome.seconds:.0f} s) {outcome.case}\n    {outcome.detail[:300]}",
                flush=True,
            )
    refusals = Counter(
        " ".join(re.sub(r"'[^']*'|[\d,.]+", "", o.detail).split()[-7:])
        for o in outcomes
        if o.status == "refused"
    )
    print("Commonest refusals:", *(f"\n  {count:4} ... {text}" for text, count in refusals.most_common(12)))
    print("Problems stated:", dict(Counter(o.detail for o in outcomes if o.status == "passed" and o.detail)))
    counts, tables = Counter(o.status for o in outcomes), len({o.case.split(": ")[0] for o in outcomes})
    compared = sum(o.compared for o in outcomes)
    print(f"{len(outcomes):,} fits to {tables:,} tables: {dict(counts)}; statsmodels confirmed {compared:,}")
    return int(counts["fault"] > 0)


if __name__ == "__main__":
    sys.exit(main())
