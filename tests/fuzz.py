"""Seeded fuzzing of the three parsers: ``python tests/fuzz.py [CASES [FIRST_SEED]]``.

Each case must give a result or a `TwoCulturesError`, within the caps on time and memory. Any other is printed.
"""

import random
import re
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

from support import eight_rows

import understanding as und
from twocultures.studies import read_study
from twocultures.tables import read_table

MOST_SECONDS, MOST_BYTES = 20, 3 * 10**9

FORMULAS = [
    "y ~ x * g + log(w) - 1",
    "log(y + 1) ~ (x + g + b)^2 + offset(log(n))",
    "cbind(k, n) ~ poly(x, 2) + C(g, Treatment('b'))",
    "b ~ . - y + I(g %in% c('a', 'b')) / `x`",
    "y ~ ns(x, df=2):factor(b) + ifelse(x > 2, w, 1e-3) + I(k == 1)",
]
FORMULA_PIECES = r"""~ + - * / : ^ ** | || ( ) [ ] { } , . = == ! %in% ` ' " \ # 0 1 2 -1 1e999 99999999999
x y g I C c Q log poly bs cr scale np.exp offset levels df None TRUE Inf if lambda in é Sum () ''"""
TABLES = [
    "Trial\n\ndose,n,group,day\nmg,,,\n0.5,12,None,2021-03-14\n1.25,1300,Low,2021-03-15\n4,7,low,\n5.75,1319,Total,\n",
    'id;price;at\n"a";1.234,5;10:00:00\n"b";-2;1:30 PM\n"c";NA;\n\nSource: the shop, 2021\n',
    "state   2021   seen\nOhio    12%    14MAR2021\nUtah    0      14-03-98\nIowa    4.5%   13/01/2024\n",
]
TABLE_PIECES = r""", ; | " "" ' . - : % $ NA Total Mean N 0 1 007 1,234 1e999 inf 2021 9999-99-99 0001-01-01
99:59:59 GMT+99 99999999999999999999 TRUE é ٣ #DIV/0! x"""
STUDIES = [
    'format_version = 1\nseed = 1\ndata.file = "rows.csv"\nmodels.line = "y ~ x"\nplan.folds = 4\n',
    'format_version = 1\ndata = { file = "rows.csv", missing = [9], sep = "," }\nweights = "w"\nplan = "holdout"\n'
    '[models.a]\nkind = "ridge"\nformula = "y ~ x + g"\ntune = { penalty = [1.0, 2.0] }\n'
    '[outputs]\nreport = ["a.md"]\nresults = "a.json"\ntolerance = 0.1\n',
]
STUDY_PIECES = r"""= . , [ ] { } " ' # 0 -1 1 2.5 nan inf 99999999999999 true [] {} "" 2021-03-14 "\u0000"
".." "~" "g" "tree" "bootstrap" "poisson" "auc" kind formula tune impute repeats family event groups
metric test header / x"""


def mutated(rng, samples, pieces):
    """A sample with a few of its tokens removed, replaced, repeated or joined by others."""
    pieces = [*pieces.split(), " ", "  ", "\t", "\n", "\n\n", "\r", "\0"]
    tokens = re.findall(r'"[^"\n]*"|\w+|\W', rng.choice(samples))
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        place, span = rng.randrange(len(tokens) + 1), rng.choice([0, 1, 1, 1, 5])
        repeated = tokens[place : place + span] * rng.choice([2, 2, 300])
        tokens[place : place + span] = rng.choice([[], [rng.choice(pieces)], [rng.choice(pieces)], repeated])
    return "".join(tokens)


def formula(text, folder):
    und.Regression(text).design(eight_rows()).matrix()


def table(text, folder):
    (folder / "table.csv").write_bytes(text.encode())
    try:
        read_table(folder / "table.csv")
    except und.DataError as error:
        # `read_table` names the file on any failure, but only a library's may be one that we did not foresee.
        if error.__cause__ and "CSV parse error" not in str(error):
            raise error.__cause__ from None
        raise


def study(text, folder):
    (folder / "study.toml").write_bytes(text.encode())
    read_study(folder / "study.toml").run(jobs=1)


PARSERS = {formula: (FORMULAS, FORMULA_PIECES), table: (TABLES, TABLE_PIECES), study: (STUDIES, STUDY_PIECES)}


def out_of_time(*_):
    raise KeyboardInterrupt  # which no handler of errors can swallow


def main(cases=1000, first=0):
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGALRM, out_of_time)
    warnings.simplefilter("ignore")
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        eight_rows().to_csv(Path(folder, "rows.csv"), index=False)
        for seed in range(first, first + cases):
            for parser, material in PARSERS.items():
                text = mutated(random.Random(seed), *material)
                signal.alarm(MOST_SECONDS)
                try:
                    parser(text, Path(folder))
                    outcome = "result"
                except und.TwoCulturesError:
                    outcome = "refusal"
                except (Exception, KeyboardInterrupt):
                    outcome = "FAILURE"
                    print(f"{parser.__name__}, seed {seed}: {text!r:.300}\n{traceback.format_exc(-2)}")
                outcomes[f"{parser.__name__} {outcome}"] += 1
    signal.alarm(0)
    print(*(f"{name}: {count}" for name, count in sorted(outcomes.items())), sep="\n")
    return any("FAILURE" in name for name in outcomes)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
