"""The working tree, copied once for a run so that later edits cannot reach its jobs."""

import hashlib
import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ci_matrix import git
from ci_matrix.cancellation import Stop
from ci_matrix.files import STATE_FOLDER
from ci_matrix.workspace import disk, tars
from ci_matrix.workspace.repository import Repository
from ci_matrix.workspace.tars import Member

WORKSPACE = "workspace"
REPOSITORY = "repository"  # holds the project's folder, if that is not the repository's top


class Sources(NamedTuple):
    archive: Path
    folder: str  # where the project is in the archive
    digest: str  # of names, contents, executable bits, git's tags and submodules' commits
    notes: tuple[str, ...]


def snapshot(root: Path, archive: Path, stop: Stop) -> Sources:
    copier = _Copier()
    repository = Repository.around(root)
    names = repository.files() if repository else []
    if repository and (names or not repository.prefix):
        top = REPOSITORY if repository.prefix else WORKSPACE
        folder = posixpath.normpath(f"{top}/{repository.prefix}")
        members = copier.repository(repository, names, top)
    else:  # there is no repository, or it ignores this folder
        if (root / ".git").exists():
            copier.notes.append("git cannot read this repository, so the job has only its files")
        folder = WORKSPACE
        members = copier.files(root, _unignored(root), folder)
    tars.write(archive, tars.with_parents(members), stop)
    return Sources(archive, folder, copier.digest.hexdigest(), tuple(copier.notes))


class _Copier:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.notes: list[str] = []

    def repository(self, repository: Repository, names: list[str], top: str) -> Iterator[Member]:
        folder = posixpath.normpath(f"{top}/{repository.prefix}")
        yield from self.files(repository.top / repository.prefix, names, folder)
        refs = repository.refs()
        self.digest.update(b"".join(ref for ref in refs.splitlines() if b" refs/tags/" in ref))
        yield from tars.under(f"{top}/.git", repository.members(refs))

    def files(self, root: Path, names: Iterable[str], folder: str) -> Iterator[Member]:
        yield tars.folder(folder)
        links: set[str] = set()
        for name in names:
            if STATE_FOLDER in name.split("/") or (links and links & {*tars.parents(name)}):
                continue  # our own state, or a file that git still lists where a link now is
            path = root / name
            if not (found := disk.member(path, f"{folder}/{name}")):
                continue
            info = found.info
            self.digest.update(
                repr((info.name, info.type, info.mode & 0o111, info.size, info.linkname)).encode()
            )
            if info.issym():
                links.add(name)
            if info.isdir():
                yield from self._submodule(path, info.name)
            else:
                yield Member(info, self._digesting(found.content))

    def _submodule(self, path: Path, folder: str) -> Iterator[Member]:
        if (path / ".git").exists() and (nested := Repository.around(path)) and not nested.prefix:
            self.digest.update(git.commit(path).encode())
            yield from self.repository(nested, nested.files(), folder)
            return
        yield tars.folder(folder)
        if not any(path.iterdir()):
            self.notes.append(
                f"submodule {folder.partition('/')[2]} is not initialised, so it is empty here; "
                "`git submodule update --init --recursive` fetches it"
            )

    def _digesting(self, content: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in content:
            self.digest.update(chunk)
            yield chunk


def _unignored(root: Path) -> Iterator[str]:
    from pathspec import GitIgnoreSpec

    listed = root / ".gitignore"
    lines = listed.read_text(errors="replace").splitlines() if listed.is_file() else []
    ignored = GitIgnoreSpec.from_lines([*lines, ".git", STATE_FOLDER]).match_file

    def below(prefix: str) -> Iterator[str]:
        for entry in sorted(os.scandir(root / prefix), key=lambda entry: entry.name):
            name = prefix + entry.name
            if not entry.is_dir(follow_symlinks=False):
                yield from [] if ignored(name) else [name]
            elif not ignored(f"{name}/"):
                yield from below(f"{name}/")

    return below("")
