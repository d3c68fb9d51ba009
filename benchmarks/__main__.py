"""Run the speed workloads beside their peers: ``python -m benchmarks [--cpu] [WORD ...]``."""

import argparse
import importlib
import pkgutil
import sys
import time

import pandas as pd

from benchmarks import workloads
from benchmarks.harness import measure


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only workloads whose name contains one of these")
    parser.add_argument("--cpu", action="store_true", help="measure processor time, for a busy machine")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    rows = []
    for module in pkgutil.iter_modules(workloads.__path__):
        for workload in importlib.import_module(f"{workloads.__name__}.{module.name}").WORKLOADS:
            if not options.words or any(word.lower() in workload.name.lower() for word in options.words):
                rows.append(
                    measure(workload, time.process_time if options.cpu else time.perf_counter, options.rounds)
                )
                print(
                    f"{workload.name}: {rows[-1]['ratio']:.1f}x, {rows[-1]['ours s']:.3g} s",
                    file=sys.stderr,
                    flush=True,
                )
    if not rows:
        parser.error("no workload has such a name")
    table = pd.DataFrame(rows).set_index("workload")
    print(table.to_string(float_format=lambda value: f"{value:.3g}", na_rep=""))
    return int(((table["ratio"] < table["floor"]) | (table["of allowed"] > 1)).any())


if __name__ == "__main__":
    sys.exit(main())
