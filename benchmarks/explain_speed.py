"""CPU time and peak memory of `ci-matrix explain`, start-up included, beside a line-by-line scan.

Usage: python benchmarks/explain_speed.py [--megabytes N] [LOG...]

Each LOG given is repeated into one more input.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent.parent / "tests/report/causes/logs"
MEGABYTE = 10**6
BASELINE = """
import re, sys
search = re.compile(rb"error|fail|fatal", re.IGNORECASE).search
sum(1 for line in open(sys.argv[1], "rb") if search(line))
"""
BUILDING = b"[%d/9000] Building CXX object src/CMakeFiles/pool.dir/kernels/pool_%d.cpp.o"
STAMPED = b"2026-01-02T03:04:05.1234567Z \x1b[32m" + BUILDING + b"\x1b[0m\r\n"


def numbered(line: bytes) -> bytes:
    return b"".join(line % (number, number) for number in range(9000))


def samples(logs: list[Path]) -> dict[str, bytes]:
    made = {
        "build output": numbered(BUILDING + b"\n"),
        "timestamps and colour": numbered(STAMPED),
        "progress bars, one line": numbered(b"\rdownloading part %d [=====>    ] %d kB/s"),
        "one line of letters": b"x" * MEGABYTE,
        "an error on every line": numbered(b"pool.cpp:%d:1: error: no member named m%d\n"),
        "the planted faults": b"".join(map(Path.read_bytes, sorted(FIXTURES.glob("*.log")))),
        "random bytes": random.Random(0).randbytes(10 * MEGABYTE),
    }
    return made | ({"the logs given": b"".join(map(Path.read_bytes, logs))} if logs else {})


def measure(*arguments: str) -> tuple[float, float]:
    """CPU seconds, and peak megabytes."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / MEGABYTE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path)
    parser.add_argument("--megabytes", type=int, default=100)
    arguments = parser.parse_args()
    print(f"{'':26}{'MB':>6}{'MB/s':>8}{'peak MB':>9}{'plain MB/s':>15}{'peak MB':>9}")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "build.log")
        for name, sample in samples(arguments.logs).items():
            with log.open("wb") as file:
                while file.tell() < arguments.megabytes * MEGABYTE:
                    file.write(sample)
            size = log.stat().st_size / MEGABYTE
            seconds, peak = measure("-m", "ci_matrix", "explain", str(log))
            base, base_peak = measure("-c", BASELINE, str(log))
            print(f"{name:26}{size:6.0f}{size / seconds:8.0f}{peak:9.0f}", end="")
            print(f"{size / base:15.0f}{base_peak:9.0f}", flush=True)


if __name__ == "__main__":
    main()
