"""How even shards are beside round robin, and what choosing among 100,000 tests costs.

    python benchmarks/shards.py [TIMES.json ...]

Each file is a table of seconds by test name, such as pytest-split's `.test_durations`.
The listing of 100,000 tests is the real ctest's; the time that ctest takes is shown apart.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from ci_matrix.matrix.job import Shard, TestChoice
from ci_matrix.matrix.shards import TIMES_FILE, read_times, times_of, write_times
from ci_matrix.runner.testing.frameworks.ctest import CTest
from ci_matrix.runner.testing.frameworks.framework import Listing
from ci_matrix.runner.testing.selection import select_tests

SHARDS = 8
TESTS = 100_000


def drawn_times(count: int) -> dict[str, float]:
    draw = random.Random(count)
    name = "PoolingKernels/Forward{}D.MatchesTheReference/case_{}"
    return {name.format(n % 3 + 1, n): round(draw.lognormvariate(-2, 2), 3) for n in range(count)}


def show_balance(title: str, times: dict[str, float]) -> None:
    names = list(times)
    ideal = max(sum(times.values()) / SHARDS, *times.values())

    def slowest(known: dict[str, float]) -> float:
        shards = (Shard(number + 1, SHARDS, "job") for number in range(SHARDS))
        parts = (select_tests(Listing(names), TestChoice(times=known), each) for each in shards)
        return max(sum(times[name] for name in part.chosen) for part in parts) / ideal

    round_robin = max(sum(times[name] for name in names[n::SHARDS]) for n in range(SHARDS)) / ideal
    print(f"{title:34}{len(names):8,}{slowest(times):9.3f}{round_robin:13.3f}{slowest({}):10.3f}")


def choose(folder: Path) -> None:
    """All that a shard does between ctest's listing and its run. It has a process to itself."""
    start = time.perf_counter()
    times = times_of("job", read_times(folder))
    disabled = (*list(times)[::1000], "*Forward3D*/case_7*")
    ctest = CTest("ctest", "")
    with (folder / "listing.json").open("rb") as file:
        listing = ctest.read_listing(iter(partial(file.read, 2**20), b""))
    choice = TestChoice(times=times, disabled=disabled)
    chosen = select_tests(listing, choice, Shard(1, SHARDS, "job")).chosen
    ctest.selection(listing, set(chosen))
    seconds = time.perf_counter() - start
    # Not ru_maxrss, which starts from the parent's.
    status = Path("/proc/self/status").read_text()
    megabytes = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    print(
        f"choosing {len(chosen):,} of {len(listing.names):,}: {seconds:.2f} s, {megabytes:.0f} MB"
    )


def show_cost() -> None:
    times = drawn_times(TESTS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / TIMES_FILE).parent.mkdir()
        write_times(folder, {"job": times})
        lines = (f"add_test({test} /bin/true --gtest_filter={test})\n" for test in times)
        (folder / "CTestTestfile.cmake").write_text("".join(lines))
        with (folder / "listing.json").open("wb") as listing:
            subprocess.run(["ctest", "--show-only=json-v1"], cwd=folder, stdout=listing, check=True)
            size = listing.tell() / 1e6
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"\nctest's own listing, of {size:.0f} MB: {used.ru_utime + used.ru_stime:.1f} s")
        subprocess.run([sys.executable, __file__, "--choose", folder], check=True)


def main() -> None:
    if sys.argv[1:2] == ["--choose"]:
        choose(Path(sys.argv[2]))
        return
    print(f"the slowest of {SHARDS} shards, over the ideal")
    print(f"{'':34}{'tests':>8}{'by time':>9}{'round robin':>13}{'no times':>10}")
    for path in map(Path, sys.argv[1:]):
        show_balance(path.name, json.loads(path.read_bytes()))
    for count in (100, 1000, 10_000):
        show_balance("log-normal times", drawn_times(count))
    show_cost()


if __name__ == "__main__":
    main()
