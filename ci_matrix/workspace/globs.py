"""The patterns of `artifacts`, `junit` and `coverage`. One that matches a folder takes it whole."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile

from ci_matrix.workspace.tars import parents


class Glob:
    def __init__(self, text: str) -> None:
        self.text = text
        self._parts = [part for part in posixpath.normpath(text).split("/") if part != "."]
        plain = takewhile(lambda part: not re.search(r"[*?\[]", part), self._parts)
        self.start = "/".join(plain) or "."  # nothing outside this path can match

    def matches(self, name: str) -> bool:
        parts = name.split("/")
        if name == "." or (parts[0] == ".git" and self.start == "."):
            return False
        return _leads(self._parts, parts)


def _leads(pattern: Sequence[str], path: Sequence[str]) -> bool:
    if not pattern or not path:
        return not pattern
    if pattern[0] == "**":
        return _leads(pattern[1:], path) or _leads(pattern, path[1:])
    return fnmatchcase(path[0], pattern[0]) and _leads(pattern[1:], path[1:])


def starts(globs: Iterable[Glob]) -> list[str]:
    """The fewest paths that hold every match."""
    paths = {glob.start for glob in globs}
    return ["."] if "." in paths else sorted(p for p in paths if paths.isdisjoint(parents(p)))
