"""Pull requests, and the commits that they build on."""

import re
from urllib.parse import quote

from ci_matrix.errors import UsageError
from ci_matrix.providers.github.api import shapes
from ci_matrix.providers.github.api.repository import Repository
from ci_matrix.remote.errors import ServiceError
from ci_matrix.remote.service import Commit

NEAREST_IN_STACK = 20
MAX_DIFF = 16 * 2**20
_GHSTACK = re.compile(r"(gh/[^/]+/)([0-9]{1,9})/(base|head)")


def read(repository: Repository, number: int) -> shapes.Pull:
    try:
        return repository.get(f"/pulls/{number}", shapes.Pull)
    except ServiceError as error:
        if error.status != 404:
            raise
        raise UsageError(
            f"GitHub shows no pull request {number} in {repository.name}; check the number, "
            "--repo, and that GITHUB_TOKEN may read the repository"
        ) from None


def of_run(repository: Repository, run: shapes.Run) -> list[int]:
    """By its branch, since a run from a fork lists no pull request."""
    if not (run.head_repository and run.head_branch):
        return []
    source = run.head_repository.full_name
    head = f"{source.partition('/')[0]}:{run.head_branch}"
    found = repository.items("/pulls", list[shapes.Pull], state="open", head=head)
    return [pull.number for pull in found if pull.head.repo and pull.head.repo.full_name == source]


def head(pull: shapes.Pull, number: int) -> Commit:
    source, target = (end.repo and end.repo.full_name for end in (pull.head, pull.base))
    return Commit(pull.head.sha, pull.head.ref if source == target else f"pull/{number}")


def bases(repository: Repository, pull: shapes.Pull, merged: bool) -> list[Commit]:
    """Its own base, then trunk if that is another. `merged`: it was tested with its base's tip."""
    sha = pull.base.sha if merged else _merge_base(repository, pull.base.sha, pull.head.sha)
    own = Commit(sha, pull.base.ref)
    branch = pull.base.repo.default_branch if pull.base.repo else ""
    if branch in ("", own.branch):
        return [own]
    trunk = Commit(_merge_base(repository, branch, sha), branch)
    if stacked := _GHSTACK.fullmatch(own.branch):
        # Nothing tests a ghstack base, but it has the files of whatever lies below it.
        wanted = _tree(repository, own)
        below = [trunk, *_heads_near(repository, stacked[1], int(stacked[2]))]
        own = next((commit for commit in below if _tree(repository, commit) == wanted), own)
    return [trunk] if own.sha == trunk.sha else [own, trunk]


def ancestors(repository: Repository, sha: str, count: int) -> list[str]:
    found = repository.get("/commits", list[shapes.Object], sha=sha, per_page=count + 1)
    return [commit.sha for commit in found if commit.sha != sha]


def diff(repository: Repository, number: int) -> bytes:
    accept = {"Accept": "application/vnd.github.diff"}
    response = repository.http.send("GET", f"{repository.path}/pulls/{number}", headers=accept)
    return repository.http.read(response, MAX_DIFF)


def _merge_base(repository: Repository, base: str, sha: str) -> str:
    path = f"/compare/{quote(base)}...{sha}"
    return repository.get(path, shapes.Comparison, per_page=1).merge_base_commit.sha


def _tree(repository: Repository, commit: Commit) -> str:
    return repository.get(f"/git/commits/{commit.sha}", shapes.GitCommit).tree.sha


def _heads_near(repository: Repository, prefix: str, place: int) -> list[Commit]:
    """One author's other ghstack heads, nearest in number first."""
    heads: dict[int, Commit] = {}
    for ref in repository.items(f"/git/matching-refs/heads/{quote(prefix)}", list[shapes.GitRef]):
        found = _GHSTACK.fullmatch(ref.ref.removeprefix("refs/heads/"))
        if found and found[3] == "head" and int(found[2]) != place:
            heads[int(found[2])] = Commit(ref.object.sha, found[0])
    nearest = sorted(heads, key=lambda other: (abs(other - place), other))
    return [heads[other] for other in nearest[:NEAREST_IN_STACK]]
