"""Patterns: a job name, a config name or a glob. Case is ignored, as it is in names."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterable

from ci_matrix.errors import suggest
from ci_matrix.matrix.job import Job


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def matches_glob(value: str, pattern: str) -> bool:
    """For axis values and branches, in which case counts."""
    return value == pattern or fnmatch.fnmatchcase(value, pattern)


class JobIndex:
    def __init__(self, jobs: Iterable[Job]) -> None:
        self._jobs = list(jobs)
        self._named: dict[str, list[Job]] = defaultdict(list)
        for job in self._jobs:
            for name in {job.name.lower(), job.config.lower()}:
                self._named[name].append(job)

    def find(self, pattern: str) -> list[Job]:
        if not is_glob(pattern):
            found = self._named.get(pattern.lower(), [])
            # A job can share its name with a config, and is the narrower reading.
            return [job for job in found if job.name.lower() == pattern.lower()] or found
        matches = re.compile(fnmatch.translate(pattern), re.IGNORECASE).match
        return [job for job in self._jobs if matches(job.name) or matches(job.config)]

    def nothing_matches(self, pattern: str) -> str:
        names = [name for job in self._jobs for name in (job.name, job.config)]
        return f"no job matches {pattern!r}{suggest(pattern, names, 3)}"
