"""LCOV tracefiles."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ci_matrix.files import refusal
from ci_matrix.report.coverage.lines import Section, plain, with_branches

_COUNT = r"-?\d+(?:\.\d*)?(?:[eE][+-]?\d+)?"
# For a line and for a branch: the pattern, and how to describe it in an error.
_FORMS = {
    "DA": (re.compile(rf"(\d{{1,10}}), *({_COUNT})(?:,.*)?"), "DA:LINE,COUNT"),
    "BRDA": (re.compile(rf"(\d{{1,10}}),(.*), *(-|{_COUNT})"), "BRDA:LINE,BLOCK,BRANCH,TAKEN"),
}


def read_lcov(text: str, name: str) -> Iterator[Section]:
    source = None
    ran: dict[int, bool] = defaultdict(bool)
    branches: dict[int, dict[str, bool]] = defaultdict(dict)
    for at, row in enumerate(text.splitlines(), 1):
        tag, _, rest = (part.strip() for part in row.partition(":"))
        if tag in _FORMS:
            pattern, form = _FORMS[tag]
            found = pattern.fullmatch(rest)
            if source is None or not found:
                raise refusal(name, f"expected {form} after SF:PATH; check what wrote this", at)
            number, counted = int(found[1]), found.groups()[-1]
            reached = counted != "-" and float(counted) > 0
            if tag == "DA":
                ran[number] |= reached
            else:
                branches[number][found[2]] = reached or branches[number].get(found[2], False)
        elif tag == "SF":
            if source is not None:
                break  # the previous file never ended, which is reported below
            source = rest
        elif tag == "end_of_record" and source is not None:
            lines = {number: plain(ran[number]) for number in ran}
            lines |= {number: with_branches(taken) for number, taken in branches.items()}
            yield Section(source, lines)
            source = None
            ran.clear()
            branches.clear()
    if source is not None:
        raise refusal(name, f"{source} has no end_of_record; was this report cut short?", at)
