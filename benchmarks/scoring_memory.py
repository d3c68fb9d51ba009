"""The peak memory of `twocultures predict`: ``python -m benchmarks.scoring_memory [ROWS]``. It needs Linux."""

import re
import subprocess
import sys

from benchmarks.workloads.scoring import FILE_ROWS, new_file, saved_model

_MEASURED = """
import atexit, pathlib, twocultures.cli
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
twocultures.cli.main()
"""


def main() -> None:
    source = new_file(int(sys.argv[1]) if sys.argv[1:] else FILE_ROWS)
    as_text = source.with_name("scored.csv")
    for given, out, more in [
        (source, source.with_name("scored.parquet"), []),
        (source, as_text, ["--intervals", "mean"]),
        (as_text, source.with_name("again.parquet"), []),
    ]:
        command = [sys.executable, "-c", _MEASURED, "predict", saved_model(), given, "--out", out, *more]
        status = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
        print(
            f"{given.suffix} of {given.stat().st_size / 1e6:,.0f} MB to {out.suffix}",
            *more,
            f"peak {peak:.0f} MB",
        )


if __name__ == "__main__":
    main()
