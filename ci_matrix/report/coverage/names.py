"""One name for each source file, wherever the job that measured it had its checkout."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

WORKSPACE = "/workspace"
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


class SourceNames:
    """`start` is the folder under the root in which relative names are looked for first."""

    def __init__(self, root: Path, start: str, reported: Iterable[str]) -> None:
        self._root = root.resolve()
        self._inside = f"{self._root.as_posix()}/"
        self._start = start or "."
        self._reported = {name for name in map(_normalise, reported) if not _ABSOLUTE.match(name)}

    def resolve(self, name: str, folders: Sequence[str] = ()) -> str:
        """The path from the root; or as it is reported, for a file that is not the project's."""
        name = _normalise(name)
        paths = [name if _ABSOLUTE.match(name) else _normalise(f"{at}/{name}") for at in folders]
        paths = [self._outside_container(path) for path in (*paths, name)]
        candidates = (candidate for path in paths for candidate in self._candidates(path))
        return next(filter(self._is_known, candidates), paths[0].removeprefix(self._inside))

    def _outside_container(self, path: str) -> str:
        return path if path.startswith(self._inside) else path.removeprefix(f"{WORKSPACE}/")

    def _candidates(self, path: str) -> Iterator[str]:
        if path.startswith(self._inside):
            yield path.removeprefix(self._inside)
            return
        for end in _suffixes(path):
            yield from (_normalise(f"{self._start}/{end}"), end)

    def _is_known(self, path: str) -> bool:
        # Unlike Path.is_file, this takes any text for a name.
        return path in self._reported or os.path.isfile(self._root / path)  # noqa: PTH113


def _normalise(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _suffixes(path: str) -> Iterator[str]:
    """What a path may be from the root, longest first."""
    if not (_ABSOLUTE.match(path) or path.startswith("../")):
        yield path
        return
    parts = path.split("/")
    for cut in range(1, len(parts)):
        if parts[cut - 1] == "include":  # the system's time.h is not the project's
            return
        if parts[cut] not in ("", ".."):
            yield "/".join(parts[cut:])
