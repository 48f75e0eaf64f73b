"""What a command is about: a pull request, which GitHub describes, or a commit, which git does."""

import re
from typing import Protocol

from ci_matrix import git
from ci_matrix.providers.github.api import pulls
from ci_matrix.remote.connect import Connections
from ci_matrix.remote.service import Commit


class Target(Protocol):
    title: str
    head: Commit
    number: int  # 0 unless it is a pull request

    def bases(self, merged: bool) -> list[Commit]:
        """What to compare it with: its own base if it is stacked, then trunk."""

    def ancestors(self, sha: str, count: int) -> list[str]: ...

    def diff(self) -> bytes | None: ...


def find(connections: Connections, number: int | None, revision: str | None) -> Target:
    return PullRequest(connections, number) if number else Revision(connections, revision or "HEAD")


class PullRequest:
    def __init__(self, connections: Connections, number: int) -> None:
        self._repository = connections.github
        self._pull = pulls.read(self._repository, number)
        self.number = number
        self.head = pulls.head(self._pull, number)
        self.title = f"pull request {number} ({self.head.sha[:7]})"
        self.is_open = self._pull.state == "open"

    def bases(self, merged: bool) -> list[Commit]:
        return pulls.bases(self._repository, self._pull, merged) if self._pull.base.sha else []

    def ancestors(self, sha: str, count: int) -> list[str]:
        return pulls.ancestors(self._repository, sha, count)

    def diff(self) -> bytes | None:
        return pulls.diff(self._repository, self.number)


class Revision:
    number = 0

    def __init__(self, connections: Connections, revision: str) -> None:
        self._root = connections.plan.root
        self._remote = connections.remote.name or "origin"
        is_hash = re.fullmatch(r"[0-9a-f]{40}", revision)  # which need not have been fetched
        self.head = Commit(revision if is_hash else git.known_commit(self._root, revision))
        self.title = f"commit {self.head.sha[:7]}"

    def bases(self, merged: bool) -> list[Commit]:
        """Where it left trunk; or its parent, if it is on trunk."""
        trunks = (f"refs/remotes/{self._remote}/{name}" for name in ("HEAD", "main", "master"))
        forks = (git.ask_line(self._root, "merge-base", trunk, self.head.sha) for trunk in trunks)
        fork = next(filter(None, forks), self.head.sha)
        return list(map(Commit, self.ancestors(fork, 1) if fork == self.head.sha else [fork]))

    def ancestors(self, sha: str, count: int) -> list[str]:
        limits = ("--first-parent", "--skip=1", f"--max-count={count}")
        return git.ask_line(self._root, "rev-list", *limits, sha, "--").split()

    def diff(self) -> bytes | None:
        bases = self.bases(merged=False)
        plain = ("--no-color", "--no-ext-diff", "--src-prefix=a/", "--dst-prefix=b/")
        ends = (bases[0].sha, self.head.sha) if bases else ()
        return git.ask(self._root, "diff", *plain, *ends, "--") if ends else None
