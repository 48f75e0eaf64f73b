"""A source tree, copied once for a run so that later edits cannot reach its jobs."""

import hashlib
import os
import posixpath
import stat
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ci_matrix.cancellation import Stop
from ci_matrix.workspace import disk, tars
from ci_matrix.workspace.git_folder import GitFolder
from ci_matrix.workspace.hashing import blob_hasher, blob_id
from ci_matrix.workspace.manifest import Entry, SourceTree
from ci_matrix.workspace.repository import SUBMODULE
from ci_matrix.workspace.tars import Member

WORKSPACE = "workspace"
REPOSITORY = "repository"  # holds the project's folder, if that is not the repository's top
_TRIES = 3


class Sources(NamedTuple):
    """A tar of a source tree and its `.git` folders."""

    archive: Path
    folder: str  # where the project is in the archive
    digest: str  # of names, contents, executable bits, git's tags and submodules' commits
    notes: tuple[str, ...]
    tree: SourceTree  # exactly what the archive holds


def snapshot(tree: SourceTree, archive: Path, stop: Stop) -> Sources:
    """Copy a tree's files into a tar.

    Files are hashed again as they are copied, and the result's `tree` has those hashes. It differs
    from the given tree if a file was saved in between, or if git converts a commit's files when it
    checks them out.
    """
    if tree.commit:
        archive.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=archive.parent.absolute(), suffix=".tmp") as scratch:
            root, git_folders = _check_out(tree, Path(scratch), stop)
            return _Copy(tree, root, git_folders).write(archive, stop)
    git_folders = {name: GitFolder(repository) for name, repository in tree.repositories.items()}
    for _ in range(_TRIES - 1):
        try:
            return _Copy(tree, tree.root, git_folders).write(archive, stop)
        except disk.FileChangedError:
            stop.sleep(0.2)  # an editor is in the middle of saving it
    return _Copy(tree, tree.root, git_folders).write(archive, stop)


def _check_out(tree: SourceTree, scratch: Path, stop: Stop) -> tuple[Path, dict[str, GitFolder]]:
    """Write a commit's files under a folder. Gives the project's root there, and the `.git`s."""
    root = scratch / "files" / tree.repositories[""].prefix
    git_folders = {}
    for number, (folder, repository) in enumerate(tree.repositories.items()):
        stop.check()
        commit = tree.commits[folder]
        top, start = (root / folder, f"{folder}/") if folder else (scratch / "files", "")
        names = [name for name in tree.entries if tree.repository_of(name) is repository]
        index = scratch / f"index-{number}"
        repository.check_out(commit, [name.removeprefix(start) for name in names], top, index)
        git_folders[folder] = GitFolder(repository, commit, index)
    return root, git_folders


class _Copy:
    """One pass over a tree's files, which notes what it really read."""

    def __init__(self, tree: SourceTree, root: Path, git_folders: dict[str, GitFolder]) -> None:
        self._tree, self._root = tree, root
        self._git_folders = git_folders if tree.with_git else {}
        self._copied: dict[str, Entry] = {}
        prefix = tree.repositories[""].prefix if "" in tree.repositories else ""
        self._top = REPOSITORY if prefix else WORKSPACE
        self._folder = posixpath.normpath(f"{self._top}/{prefix}")

    def write(self, archive: Path, stop: Stop) -> Sources:
        tars.write(archive, tars.with_parents(self._members()), stop)
        tree = replace(self._tree, entries=self._copied)
        digest = hashlib.sha256(os.fsencode(f"{self._folder}\0{tree.digest()}"))
        for git_folder in self._git_folders.values():
            digest.update(git_folder.tags())
        return Sources(archive, self._folder, digest.hexdigest(), tuple(tree.notes), tree)

    def _members(self) -> Iterator[Member]:
        yield tars.folder(self._folder)
        for name, entry in self._tree.entries.items():
            if entry.mode in (SUBMODULE, stat.S_IFDIR):
                self._copied[name] = entry
                yield tars.folder(f"{self._folder}/{name}")
            else:
                yield from self._file(name)
        for name, git_folder in self._git_folders.items():
            place = f"{self._folder}/{name}" if name else self._top
            yield from tars.under(f"{place}/.git", git_folder.members())

    def _file(self, name: str) -> Iterator[Member]:
        found = disk.member(self._root / name, f"{self._folder}/{name}")
        if found is None or found.info.isdir():
            return  # removed since it was listed
        info = found.info
        repository = self._tree.repository_of(name)
        algorithm = repository.algorithm if repository else "sha1"
        if info.issym():
            yield found
            text = os.fsencode(info.linkname)
            entry = Entry(stat.S_IFLNK | info.mode, blob_id(algorithm, text))
        else:
            hasher = blob_hasher(algorithm, info.size)
            yield Member(info, _hashed(found.content, hasher))
            entry = Entry(stat.S_IFREG | info.mode, hasher.hexdigest())
        listed = self._tree.entries[name]
        self._copied[name] = listed if listed == entry else entry  # shared, to save memory


def _hashed(content: Iterable[bytes], hasher: "hashlib._Hash") -> Iterator[bytes]:
    for chunk in content:
        hasher.update(chunk)
        yield chunk
