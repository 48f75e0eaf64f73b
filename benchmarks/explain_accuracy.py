"""How often the first cause is right, on planted faults and on labelled public logs.

Usage: python benchmarks/explain_accuracy.py [FOLDER] [--misses]

FOLDER, or $CI_MATRIX_LABELLED_LOGS, holds `labels.jsonl`, with an `id`, a `project` and `spans` of
lines for each log, and the logs as ID.log: loose, or in `logs.tar.xz`.
"""

import argparse
import gzip
import io
import json
import os
import re
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from ci_matrix.report.causes import Baseline, causes_in, load_rules

FIXTURES = Path(__file__).resolve().parent.parent / "tests/report/causes"
TROUBLE = re.compile(rb"error|fail|fatal", re.IGNORECASE)
WRAPPER = re.compile(rb"exited with|exit (code|status)|npm ERR!|make.*\*\*\*|build stopped")


class Case(NamedTuple):
    name: str
    group: str
    log: bytes
    right: set[int]
    passing: bytes | None = None  # a log of the same job without the fault


def matching_lines(log: bytes, pattern: str) -> set[int]:
    lines = enumerate(log.decode().split("\n"), 1)
    return {number for number, line in lines if re.search(pattern, line)}


def planted() -> Iterator[Case]:
    for file in sorted(FIXTURES.glob("faults/*.yaml")):
        for name, fault in yaml.safe_load(file.read_text()).items():
            log = (FIXTURES / f"logs/{name}.log").read_bytes()
            yield Case(name, "planted faults", log, matching_lines(log, fault["expect"]))


def planted_in_noise() -> Iterator[Case]:
    for name, fault in yaml.safe_load((FIXTURES / "noisy/faults.yaml").read_text()).items():
        log = gzip.decompress((FIXTURES / f"noisy/logs/{name}.log.gz").read_bytes())
        passing = gzip.decompress((FIXTURES / f"noisy/logs/{name}.passing.log.gz").read_bytes())
        right = matching_lines(log, fault["expect"])
        yield Case(name, "in noisy builds", log, right)
        yield Case(name, "  with --baseline", log, right, passing)


def labelled(folder: Path) -> Iterator[Case]:
    logs = {path.name: path.read_bytes() for path in folder.glob("*.log")}
    if (folder / "logs.tar.xz").exists():
        with tarfile.open(folder / "logs.tar.xz") as archive:
            for member in archive:
                file = archive.extractfile(member)
                if file:
                    logs[Path(member.name).name] = file.read()
    for label in map(json.loads, (folder / "labels.jsonl").read_text().splitlines()):
        right = {line for first, last in label["spans"] for line in range(first, last + 1)}
        group = "PyTorch fragments" if label["id"].startswith("pt-") else "public logs"
        yield Case(label["id"], group, logs[f"{label['id']}.log"], right)


def explain(case: Case) -> int:
    rules = load_rules()
    baseline = Baseline(io.BytesIO(case.passing), rules) if case.passing else None
    causes = causes_in(io.BytesIO(case.log), rules=rules, baseline=baseline)
    return next((cause.line for cause in causes), 0)


def last_error(case: Case) -> int:
    """The peer: the last line with "error", "fail" or "fatal" that is no wrapper's."""
    lines = enumerate(case.log.split(b"\n"), 1)
    return max(
        (n for n, line in lines if TROUBLE.search(line) and not WRAPPER.search(line)), default=0
    )


def score(method: Callable[[Case], int], cases: list[Case]) -> str:
    right = sum(method(case) in case.right for case in cases)
    return f"{right}/{len(cases)} {right / len(cases):4.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=os.environ.get("CI_MATRIX_LABELLED_LOGS"))
    parser.add_argument("--misses", action="store_true", help="list the misses")
    arguments = parser.parse_args()
    cases = [*planted(), *planted_in_noise()]
    if arguments.folder and Path(arguments.folder, "labels.jsonl").exists():
        cases += labelled(Path(arguments.folder))
    else:
        print("No folder of labelled logs: skipping the public logs.")
    groups = defaultdict(list)
    for case in cases:
        groups[case.group].append(case)
    print(f"{'':20}{'explain':>14}{'last error':>14}")
    for group, members in groups.items():
        print(f"{group:20}{score(explain, members):>14}{score(last_error, members):>14}")
    if not arguments.misses:
        return
    for case in cases:
        line = explain(case)
        if line not in case.right:
            right = min(case.right, default=0)
            print(f"{case.group.strip()}: {case.name}: chose line {line}, not {right}")


if __name__ == "__main__":
    main()
