"""How often the first cause is right, on planted faults and on labelled public logs.

Usage: python benchmarks/explain_accuracy.py [FOLDER] [--misses]

FOLDER, or $CI_MATRIX_LABELLED_LOGS, holds `labels.jsonl`, with an `id`, a `project` and `spans` of
lines for each log, and the logs as ID.log: loose, or in `logs.tar.xz`.
"""

import argparse
import hashlib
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

from ci_matrix.report.causes import causes_in

FIXTURES = Path(__file__).resolve().parent.parent / "tests/report/causes"
TROUBLE = re.compile(rb"error|fail|fatal", re.IGNORECASE)
WRAPPER = re.compile(rb"exited with|exit (code|status)|npm ERR!|make.*\*\*\*|build stopped")


class Case(NamedTuple):
    name: str
    groups: list[str]
    log: bytes
    right: set[int]


def planted() -> Iterator[Case]:
    for file in sorted(FIXTURES.glob("faults/*.yaml")):
        for name, fault in yaml.safe_load(file.read_text()).items():
            log = (FIXTURES / f"logs/{name}.log").read_bytes()
            lines = enumerate(log.decode().split("\n"), 1)
            right = {number for number, line in lines if re.search(fault["expect"], line)}
            yield Case(name, ["planted faults"], log, right)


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
        # A third of the projects, whose logs are not to be read while writing rules.
        held_out = hashlib.sha256(label["project"].encode()).digest()[0] % 3 == 0
        groups = ["public logs", "  held out" if held_out else "  tuned on"]
        if label["id"].startswith("pt-"):
            groups = ["PyTorch fragments"]
        yield Case(label["id"], groups, logs[f"{label['id']}.log"], right)


def explain(log: bytes) -> int:
    return next((cause.line for cause in causes_in(io.BytesIO(log))), 0)


def last_error(log: bytes) -> int:
    """The baseline: the last line with "error", "fail" or "fatal" that is no wrapper's."""
    lines = enumerate(log.split(b"\n"), 1)
    return max(
        (n for n, line in lines if TROUBLE.search(line) and not WRAPPER.search(line)), default=0
    )


def score(method: Callable[[bytes], int], cases: list[Case]) -> str:
    right = sum(method(case.log) in case.right for case in cases)
    return f"{right}/{len(cases)} {right / len(cases):4.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=os.environ.get("CI_MATRIX_LABELLED_LOGS"))
    parser.add_argument("--misses", action="store_true", help="list those that are not held out")
    arguments = parser.parse_args()
    cases = list(planted())
    if arguments.folder and Path(arguments.folder, "labels.jsonl").exists():
        cases += labelled(Path(arguments.folder))
    else:
        print("No folder of labelled logs: skipping the public logs.")
    groups = defaultdict(list)
    for case in cases:
        for group in case.groups:
            groups[group].append(case)
    print(f"{'':20}{'explain':>14}{'last error':>14}")
    for group, members in groups.items():
        print(f"{group:20}{score(explain, members):>14}{score(last_error, members):>14}")
    if not arguments.misses:
        return
    for case in cases:
        if "  held out" in case.groups:
            continue
        line = explain(case.log)
        if line not in case.right:
            print(f"{case.name}: chose line {line}, not {min(case.right, default=0)}")


if __name__ == "__main__":
    main()
