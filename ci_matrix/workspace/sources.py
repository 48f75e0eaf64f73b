"""A source tree, copied once for a run so that later edits cannot reach its jobs."""

import hashlib
import os
import posixpath
import stat
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ci_matrix.cancellation import Stop
from ci_matrix.workspace import disk, git_index, tars
from ci_matrix.workspace.changes import stored_as
from ci_matrix.workspace.git_folder import GitFolder
from ci_matrix.workspace.hashing import blob_hasher, blob_id, file_id
from ci_matrix.workspace.manifest import Entry, SourceTree
from ci_matrix.workspace.repository import SUBMODULE
from ci_matrix.workspace.tars import Member

WORKSPACE = "workspace"
REPOSITORY = "repository"  # holds the project's folder, if that is not the repository's top
_TRIES = 3
_LONGEST_WAIT = 3  # seconds
_MOST_OUTSIDE_FILES = 10_000
_MOST_OUTSIDE_BYTES = 256 * 2**20


class Sources(NamedTuple):
    """A tar of a source tree and its `.git` folders."""

    archive: Path
    folder: str  # where the project is in the archive
    parts: dict[str, str]  # a digest of each thing in it that a job can see, by a name for people
    notes: tuple[str, ...]
    tree: SourceTree  # exactly what the archive holds
    # Files that match git's index only through a filter or a change of line endings.
    converted: frozenset[str]

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(sorted(self.parts.items())).encode()).hexdigest()

    def git_folder(self, repository: str) -> str:
        """Where the `.git` of one of the tree's repositories is in the archive."""
        top = f"{self.folder}/{repository}" if repository else self.folder.partition("/")[0]
        return f"{top}/.git"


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
            return _Copy(tree, root, git_folders, stop).write(archive)
    git_folders = {name: GitFolder(repository) for name, repository in tree.repositories.items()}
    for _ in range(_TRIES - 1):
        try:
            return _Copy(tree, tree.root, git_folders, stop).write(archive)
        except disk.FileChangedError:
            stop.sleep(0.2)  # an editor is in the middle of saving it
    return _Copy(tree, tree.root, git_folders, stop).write(archive)


def parts_of(tree: SourceTree) -> dict[str, str]:
    """The `parts` that a snapshot of the working tree would have, with nothing copied."""
    repositories = tree.repositories if tree.with_git else {}
    return _parts(tree, {name: GitFolder(found) for name, found in repositories.items()})


def _parts(tree: SourceTree, git_folders: dict[str, GitFolder]) -> dict[str, str]:
    digests: dict[str, hashlib._Hash] = defaultdict(hashlib.sha256)
    digests["files"].update(os.fsencode(f"{_folder(tree)}\0{tree.digest()}"))
    for name, entry in tree.entries.items():
        if stat.S_ISREG(entry.mode) and entry.mode != entry.git_mode:
            digests["file permissions"].update(os.fsencode(f"{entry.mode:o} {name}\0"))
    for folder, git_folder in git_folders.items():
        for part, data in git_folder.parts().items():
            digests[part].update(os.fsencode(f"{folder}\0{len(data)}\0") + data)
    return {part: digest.hexdigest() for part, digest in digests.items()}


def _folder(tree: SourceTree) -> str:
    prefix = tree.repositories[""].prefix if "" in tree.repositories else ""
    return posixpath.normpath(f"{REPOSITORY if prefix else WORKSPACE}/{prefix}")


def _check_out(tree: SourceTree, scratch: Path, stop: Stop) -> tuple[Path, dict[str, GitFolder]]:
    """Write a commit's files under a folder. Gives the project's root there, and the `.git`s."""
    root = scratch / "files" / tree.repositories[""].prefix
    git_folders = {}
    for number, (folder, repository) in enumerate(tree.repositories.items()):
        stop.check()
        commit = tree.commits[folder]
        top, start = (root / folder, f"{folder}/") if folder else (scratch / "files", "")
        names = [name for name in tree.entries if tree.repository_folder(name) == folder]
        names = [name for name in names if name not in tree.intact]
        index = scratch / f"index-{number}"
        repository.check_out(commit, [name.removeprefix(start) for name in names], top, index)
        git_folders[folder] = GitFolder(repository, commit, index)
    return root, git_folders


class _Copy:
    """One pass over a tree's files, which notes what it really read."""

    def __init__(
        self, tree: SourceTree, root: Path, git_folders: dict[str, GitFolder], stop: Stop
    ) -> None:
        self._listed, self._root, self._stop = tree.entries, root, stop
        self._tree = replace(tree, entries={})
        self._git_folders = git_folders if tree.with_git else {}
        self._converted: set[str] = set()
        self._folder = _folder(tree)

    def write(self, archive: Path) -> Sources:
        sources = Sources(
            archive, self._folder, {}, tuple(self._tree.notes), self._tree, frozenset()
        )
        tars.write(archive, tars.with_parents(self._members(sources)), self._stop)
        parts = _parts(self._tree, self._git_folders)
        return sources._replace(parts=parts, converted=frozenset(self._converted))

    def _members(self, sources: Sources) -> Iterator[Member]:
        yield tars.folder(self._folder)
        for name, entry in self._listed.items():
            if entry.mode in (SUBMODULE, stat.S_IFDIR):
                self._tree.entries[name] = entry
                yield tars.folder(f"{self._folder}/{name}")
            else:
                yield from self._file(name)
        for folder, git_folder in self._git_folders.items():
            yield from tars.under(sources.git_folder(folder), git_folder.members())
            if git_folder.index:
                index = self._index(folder, git_folder.index)
                yield tars.file(f"{sources.git_folder(folder)}/index", index)

    def _file(self, name: str) -> Iterator[Member]:
        root = self._tree.root if name in self._tree.intact else self._root
        found = disk.member(root / name, f"{self._folder}/{name}")
        if found is None or found.info.isdir():
            return  # removed since it was listed
        info, algorithm = found.info, self._tree.algorithm(name)
        # A file from the future would stay newer than whatever is built from it.
        info.mtime = mtime = int(min(info.mtime, time.time()))
        if info.issym():
            yield found
            text = os.fsencode(info.linkname)
            entry = Entry(stat.S_IFLNK | info.mode, blob_id(algorithm, text), len(text), mtime)
        else:
            hasher = blob_hasher(algorithm, info.size)
            yield Member(info, tars.hashed(found.content, hasher))
            entry = Entry(stat.S_IFREG | info.mode, hasher.hexdigest(), info.size, mtime)
        listed = self._listed[name]
        self._tree.entries[name] = listed if listed == entry else entry  # shared, to save memory

    def _index(self, folder: str, index: bytes) -> bytes:
        """The index, with the size and mtime of each copied file that matches it."""
        tree = self._tree
        algorithm = tree.repositories[folder].algorithm
        differing = {}
        for staged in git_index.entries(index, algorithm):
            name = tree.path_of(folder, staged.name)
            if name in tree.entries and tree.entries[name].hash != staged.object_id:
                differing[name] = staged.object_id
        converted = set(differing) if tree.commit else stored_as(tree, folder, differing)
        self._converted |= converted
        wait_until_past(
            max((tree.entries[name].mtime for name in converted), default=0), self._stop
        )

        def stat_of(staged: git_index.IndexEntry) -> tuple[int, int]:
            name = tree.path_of(folder, staged.name)
            if name not in tree.entries or (name in differing and name not in converted):
                return 0, 0
            return tree.entries[name].mtime, tree.entries[name].size

        return git_index.with_stats(index, algorithm, stat_of)


def wait_until_past(mtime: int, stop: Stop) -> None:
    """Wait for the end of that second, if it is about now.

    A tar's times are whole seconds. Git reads a file that is no older than the index, and build
    tools rebuild nothing from a source that is no newer than its output.
    """
    seconds = mtime + 1 - time.time()
    if 0 < seconds <= _LONGEST_WAIT:
        stop.sleep(seconds + 0.02)  # a file system's clock may be a tick behind


def outside_links(tree: SourceTree) -> str:
    """A digest of what the tree's links lead to outside it, which a job with no container sees.

    If there is too much to read, the digest is random, so that it equals no other.
    """
    waiting = []
    for name, entry in tree.entries.items():
        if stat.S_ISLNK(entry.mode):
            text = _link_text(tree, name)
            leaves = posixpath.normpath(posixpath.join(posixpath.dirname(name), text))
            if os.path.isabs(text) or leaves.split("/")[0] == "..":  # noqa: PTH117
                waiting.append((tree.root / name).parent / text)
    digest, seen, size = hashlib.sha256(), set(), 0
    while waiting:
        path = waiting.pop()
        target = Path(os.path.realpath(path))
        digest.update(ascii((str(path), str(target))).encode())
        if target in seen:
            continue
        seen.add(target)
        with suppress(OSError):  # the job cannot read it either
            found = target.stat()
            size += found.st_size
            if len(seen) > _MOST_OUTSIDE_FILES or size > _MOST_OUTSIDE_BYTES:
                return os.urandom(32).hex()
            digest.update(b"%o" % found.st_mode)
            if stat.S_ISDIR(found.st_mode):
                waiting += sorted(target.iterdir())
            elif stat.S_ISREG(found.st_mode):
                digest.update(file_id(target, "sha256").encode())
    return digest.hexdigest()


def _link_text(tree: SourceTree, name: str) -> str:
    if tree.commit:
        repository = tree.repositories[tree.repository_folder(name)]
        return os.fsdecode(repository.output("cat-file", "blob", tree.entries[name].hash) or b"")
    try:
        return (tree.root / name).readlink().as_posix()
    except OSError:  # removed since it was copied
        return ""
