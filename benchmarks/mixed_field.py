"""The field trial for mixed models, on every real table that has a grouping.

    python -m benchmarks.mixed_field --seed 1 --lme4
    python -m benchmarks.mixed_field --seed 1 --table nlme::Oats

Each fit must pass what `benchmarks.field` asks of every model, and claim no more precision than its groups hold.
With --lme4, R fits the same design, and a likelihood below lme4's is a fault too.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import understanding as und
from benchmarks import field, real_tables
from understanding.formula import quote

_FAMILIES = [
    *[("number", {})] * 3,
    ("number", {"method": "ml"}),
    ("log", {}),
    ("event", {}),
    ("event", {"quadrature": 1, "link": "probit"}),
    ("trials", {}),
    ("count", {"family": "poisson"}),
    ("count", {"family": "negative_binomial"}),
    ("positive", {"family": "gamma"}),
]
_BATCH = 100
_MOST_FOR_R = 60_000  # rows times columns
_IN_R = """
suppressMessages(library(lme4))
for (line in strsplit(readLines(commandArgs(TRUE)[1]), "\t")) {
  d <- read.csv(line[1]); f <- as.formula(line[2]); setTimeLimit(elapsed = 20, transient = TRUE)
  value <- tryCatch(suppressMessages({
    if (line[3] == "gaussian") -2 * logLik(lmer(f, d, REML = line[5] == "0", weights = w, offset = o)) else {
      fit <- glmer(f, d, do.call(line[3], list(line[4])), nAGQ = as.integer(line[5]), weights = w, offset = o,
                   control = glmerControl(tolPwrss = 1e-11))
      -2 * logLik(fit) + if (line[5] == "1") 0 else fit@resp$aic() - fit@resp$resDev()
    }}), warning = function(w) NaN, error = function(e) NaN)
  setTimeLimit(); cat(format(as.numeric(value), digits = 15), "\\n")
}"""


def groupings(table):
    """Labels, and whole numbers that stand in runs or repeat equally often."""
    found = []
    for name, column in table.data.items():
        sizes = column.value_counts()
        if column.isna().mean() > 0.2 or not 5 <= len(sizes) <= len(column) / 2:
            continue
        is_whole = column.dtype.kind == "i" and (
            sizes.nunique() == 1 or (column.diff() != 0).sum() == len(sizes)
        )
        if is_whole or column.dtype.kind not in "if":
            found.append(name)
    return found


def cases(table, seed, count, most_rows):
    rng, groups = np.random.default_rng([seed, zlib.crc32(table.name.encode())]), groupings(table)
    for k in rng.permutation(len(_FAMILIES))[: 2 * count] if groups else ():
        (kind, options), chosen = _FAMILIES[k], list(map(str, rng.permutation(groups)[:2]))
        rest = [[name for name in names if name not in chosen] for names in (table.numbers, table.factors)]
        if (
            not count
            or (formula := real_tables.Table(table.name, table.data, *rest).formula(kind, rng)) is None
        ):
            continue
        slopes = [quote(name) for name in rest[0] if f" {quote(name)} " in formula.partition("~")[2] + " "]
        first, last = quote(chosen[0]), quote(chosen[-1])
        shapes = [f"(1 | {first})"] * 2
        shapes += [f"({slopes[0]} | {first})", f"({' + '.join(slopes[:2])} || {first})"] if slopes else []
        shapes += [f"({slopes[0]} + {slopes[1]} | {first})"] if slopes[1:] else []
        shapes += [f"(1 | {first}) + (1 | {last})", f"(1 | {first} / {last})"] if first != last else []
        shapes += [f"({slopes[0]} | {first}) + (1 | {last})"] if slopes and first != last else []
        model, count = und.Mixed(f"{formula} + {rng.choice(shapes)}", **options), count - 1
        weights = [name for name in table.spare(model.formula, table.numbers) if table.data[name].min() > 0]
        if weights and kind == "number" and rng.random() < 0.15:
            model = model.with_defaults(weights=weights[0])
        yield model, table.data.sample(min(len(table.data), most_rows), random_state=seed).sort_index()


def too_precise(fit):
    """Even effects that were seen exactly would leave the log of their spread an error of 1 / sqrt(2 groups)."""
    own = fit.variances.drop("Residual", errors="ignore").query("lower > 0")
    groups = max(map(len, fit.training.random.groupings))
    if (np.log(own.upper / own.lower) < 0.8 * 2 * 1.96 / np.sqrt(2 * groups)).any():
        return f"a variance's interval is narrower than {groups} groups allow"
    # Where effects all but determine the events, the working model's errors are no guide.
    if fit.family.outcome == "event" or fit.problems:
        return None
    known = np.sqrt((found := fit.uncertainty).working.diagonal())
    if (np.linalg.norm(found.root[: len(known)], axis=1) < known / 2).any():
        return "an error is below half of what it would be if the variances were known"
    return None


def for_lme4(fit, path):
    """A line for the R script and our own criterion; the design is written out, so both sides fit the same."""
    training, family, design = fit.training, fit.family, fit.design
    x, random = training.rows.fixed(), training.random
    if family.name not in ("gaussian", "binomial", "poisson") or fit.problems or x.size > _MOST_FOR_R:
        return None
    columns = {"y": design.y, "w": design.unit_weights, "o": training.rows.offset}
    columns |= {f"x{k}": column for k, column in enumerate(x.T)}
    # Scaled as lme4 advises, which changes no likelihood.
    columns |= {f"z{k}": column / np.sqrt(np.mean(column**2)) for k, column in enumerate(training.rows.z.T)}
    pd.DataFrame(columns | {f"g{k}": codes for k, codes in enumerate(training.codes)}).to_csv(
        path, index=False
    )
    terms = [f"x{k}" for k in range(x.shape[1])]
    for block in random.blocks:
        slots = " + ".join(f"z{k}" for k in range(block.slots.start, block.slots.stop))
        terms.append(f"(0 + {slots} | g{block.grouping})")
    setting = 0 if training.restricted else fit.optimum.point.model.nodes
    line = [path, f"y ~ 0 + {' + '.join(terms)}", family.name, family.link.name, setting]
    return "\t".join(map(str, line)), fit.optimum.point.value


def against_lme4(waiting, folder):
    (listing := folder / "cases.txt").write_text("".join(f"{line}\n" for _, line, _ in waiting))
    (script := folder / "fit.R").write_text(_IN_R)
    output = subprocess.run(["Rscript", script, listing], capture_output=True, text=True, check=True)
    gaps = np.array([ours for *_, ours in waiting]) - np.array(output.stdout.split(), dtype=float)
    for (case, _, _), gap in zip(waiting, gaps, strict=True):
        if gap > 2e-4:
            print(f"fault {case}\n    its log-likelihood is {gap / 2:.3g} below lme4's")
    return Counter(
        {
            "lme4 converged": np.isfinite(gaps).sum(),
            "ours higher": (gaps < -2e-4).sum(),
            "fault": (gaps > 2e-4).sum(),
        }
    )


def try_tables(names, options, folder):
    counts, waiting = Counter(), []
    for name in names:
        table = real_tables.Table.load(*name)
        found = list(cases(table, options.seed, options.each, options.rows))
        counts["grouped tables"] += bool(found)
        for model, data in found:
            outcome = field.try_case(table.name, model, data, bool(options.table))
            if outcome.status == "passed":
                with warnings.catch_warnings(action="ignore"):
                    if wrong := too_precise(fit := model.fit(data)):
                        outcome = outcome._replace(status="fault", detail=wrong)
            counts[outcome.status] += 1
            if outcome.status == "fault" or options.table or outcome.seconds > 30:
                print(
                    f"{outcome.status} ({outcome.seconds:.0f} s) {outcome.case}\n    {outcome.detail[:300]}",
                    flush=True,
                )
            if options.lme4 and outcome.status == "passed":
                line = for_lme4(fit, folder / f"{len(waiting)}.csv")
                waiting += [(outcome.case, *line)] if line else []
    return counts + against_lme4(waiting, folder) if waiting else counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", type=int, default=2, help="fits to each table")
    parser.add_argument("--tables", type=int, default=len(real_tables.index()), help="how many to look at")
    parser.add_argument("--skip", type=int, default=0, help="how many of those to pass over")
    parser.add_argument("--rows", type=int, default=20_000, help="larger tables are sampled")
    parser.add_argument("--table", help="package::name")
    parser.add_argument("--lme4", action="store_true")
    options = parser.parse_args()
    names = real_tables.draw(options.tables, np.random.default_rng(options.seed))[options.skip :]
    names, counts = [options.table.split("::")] if options.table else names, Counter()
    for first in range(0, len(names), _BATCH):
        with tempfile.TemporaryDirectory() as folder:
            counts += try_tables(names[first : first + _BATCH], options, Path(folder))
        print(
            f"After {min(first + _BATCH, len(names)):,} tables:",
            {k: int(n) for k, n in counts.items()},
            flush=True,
        )
    return int(counts["fault"] > 0)


if __name__ == "__main__":
    sys.exit(main())
