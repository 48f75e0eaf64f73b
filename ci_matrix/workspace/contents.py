"""The files that a job starts with, dated so that an incremental build comes out right.

Build tools compare mtimes, and a checkout's say little: a file saved during a run, or moved back
from elsewhere, is older than a cached output that was built from something else. So a cache records
the content and mtime of each file that its job was given. A file with the same content gets that
mtime again, even in a fresh checkout, and any other is made newer than everything in the cache.

The cache's own mtimes are never changed, because tools such as ninja keep copies of them.
"""

import hashlib
import posixpath
import re
import stat
import time
from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from tarfile import REGTYPE
from typing import NamedTuple

from msgspec.structs import replace

from ci_matrix.cancellation import Stop
from ci_matrix.errors import count_of
from ci_matrix.workspace import artifacts, caches, disk, tars
from ci_matrix.workspace.caches import Cache, DamagedCacheError, Record
from ci_matrix.workspace.delta import Delta
from ci_matrix.workspace.manifest import Entry
from ci_matrix.workspace.sources import Sources, wait_until_past
from ci_matrix.workspace.tars import Member

UNKNOWN = "unknown"  # the hash of a file that a step has written to
_CLOCK_TOLERANCE = 60  # seconds by which an engine's clock may be ahead of ours
# CMake, autoconf and Meson read CFLAGS and the like once, and keep them in these files.
_STORED_CONFIGURATIONS = {"CMakeCache.txt", "config.status", "config.cache", "coredata.dat"}
_MAKEFILE = re.compile(r"(^|/)(GNUm|[Mm])akefile$|\.ma?k$")


class WarmFiles(NamedTuple):
    """What a warm folder holds."""

    given: Iterable[tuple[str, Entry]]  # the sources and artifacts of the last run, as dated then
    built: Collection[str]  # the other files
    newest: int  # no mtime in it is later


class Contents:
    """Caches, sources and artifacts. Of two at one path, the later in that order wins.

    `archives` has the stored cache of each folder, which need not exist yet. `lasting` has folders
    on this machine that keep their own content between runs, each with a file for its record.
    `settings` is a digest of how the job builds; when it changes, every source counts as changed.
    `stays_warm` is for a folder that will be kept, and `warm` is what one holds already.
    """

    def __init__(
        self,
        sources: Sources,
        needs: Mapping[str, Path],
        archives: Mapping[str, Path],
        lasting: Mapping[Path, Path],
        settings: str,
        stop: Stop,
        stays_warm: bool = False,
        warm: WarmFiles | None = None,
    ) -> None:
        self.obstacle = ""  # why the warm folder cannot be brought up to date
        self.sources = sources
        self.caches: dict[str, Cache] = {}  # those to restore, by folder
        self.notes: list[str] = []
        self._needs, self._settings, self._stop = needs, settings, stop
        self._lasting = lasting
        self._written: set[str] = set()
        is_kept = archives or lasting or stays_warm
        self._received = _artifact_entries(needs, stop) if is_kept else {}
        self.files = sources.files | self._received if self._received else sources.files
        self._times = _Times(self.files if is_kept else {})
        for folder, archive in archives.items():
            self._consider_cache(folder, archive)
        existing = [path for path in lasting if path.exists()]
        for path in existing:
            self._consider_lasting(lasting[path])
        if warm:
            self._consider_warm(warm)
        self.has_own_times = not (self.caches or existing or warm)  # those of the snapshot
        if self._times.has_changes and not self.obstacle:
            self._times.newest = max([self._times.newest, *map(disk.newest, existing)])
            wait_until_past(self._times.newest, stop)  # no source may be in the future
        converted = sources.snapshot.converted & self.files.keys()
        wait_until_past(max(map(self._mtime, converted), default=0), stop)  # see `_index_mtime`
        # Steps write to a lasting folder directly, and may be cut short with a file half written.
        # So until they are known to have ended, its record says that every source has changed.
        for record_file in lasting.values():
            caches.write(record_file, [], Record.of("unfinished", ()), stop)

    def mark_written(self, names: Iterable[str]) -> None:
        """Note that the steps have ended, and the files that they wrote to, as with a patch.

        Next time those count as changed.
        """
        self._written = {
            name
            for name in names
            if name in self.files and not (stat.S_ISDIR(self.files[name].mode) or is_git_file(name))
        }
        self._record_lasting()

    def record(self) -> Record:
        """What to store with a cache that this job leaves."""
        return Record.of(self._settings, self._dated(self.files))

    def listing(self) -> Iterator[tuple[str, Entry]]:
        """The sources as the job is to get them, sorted by name."""
        for name in self.sources.names:
            yield name, self._entry(name)

    def source_members(self, names: Iterable[str] | None = None) -> Iterator[Member]:
        """All of them, or some with their folders. They are named from the root of a sandbox."""
        chosen = self.sources.names if names is None else self._with_folders(names)
        members = (self._source_member(name) for name in chosen)
        return tars.with_parents(tars.under(self.sources.folder, members))

    def cache_members(self, folder: str, place: str) -> Iterator[Member]:
        """One cache, less what sources replace. `place` is its path from the project's folder."""
        files = self.sources.files

        def is_replaced(name: str, is_folder: bool) -> bool:
            path = posixpath.normpath(f"{place}/{name}")
            if path in files and not is_folder:
                return True
            on_the_way = (files.get(each) for each in (*tars.parents(path), path))
            return any(entry and not stat.S_ISDIR(entry.mode) for entry in on_the_way)

        for member in self.caches[folder].members():
            info = member.info
            names = [info.name, info.linkname] if info.islnk() else [info.name]
            if not any(is_replaced(name, info.isdir()) for name in names):
                yield member

    def warm_listing(self) -> Iterator[tuple[str, Entry]]:
        """The sources and the artifacts, sorted by name. An index has its undated hash."""
        objects = self.sources.objects
        for name in sorted([*self.files, *objects]):
            yield name, objects.get(name) or replace(self.files[name], mtime=self._mtime(name))

    def changed_members(self, names: Collection[str]) -> Iterator[Member]:
        """These sources and artifacts, named from the root of a sandbox."""
        chosen = set(names)
        yield from self.source_members(chosen - self._received.keys())
        changed = (m for m in self.artifact_members() if m.info.isdir() or m.info.name in chosen)
        yield from tars.under(self.sources.folder, changed)

    def summary(self, delta: Delta) -> str:
        """In words, and only of the job's own files."""
        sent = {name for name in delta.send if name in self.files and not is_git_file(name)}
        changed = sum(not stat.S_ISDIR(self.files[name].mode) for name in sent)
        removed = sum(not is_git_file(name) for name in delta.remove_files)
        return f"{count_of(changed, 'file')} sent and {removed:,} removed"

    def artifact_members(self) -> Iterator[Member]:
        for member in artifacts.members(self._needs):
            if member.info.name in self._received:
                member.info.mtime = self._mtime(member.info.name)
            yield member

    def _with_folders(self, names: Iterable[str]) -> list[str]:
        """Writing a file changes its folder's mtime, which the folder's own member sets again."""
        chosen = {".", *names}
        for folder in {posixpath.dirname(name) for name in chosen}:
            chosen.update(tars.parents(f"{folder}/"))
        files, objects = self.sources.files, self.sources.objects
        return sorted(name for name in chosen if name in files or name in objects)

    def _entry(self, name: str) -> Entry:
        entry = self.sources.files.get(name)
        if entry is None:
            return self.sources.objects[name]
        if self.has_own_times:
            return entry
        if name in self.sources.indexes:
            index = self.sources.index(name, self._mtime_in_index)
            return replace(index, mtime=self._index_mtime(name))
        return replace(entry, mtime=self._mtime(name))

    def _source_member(self, name: str) -> Member:
        if name not in self.sources.indexes:
            return self.sources.member(name, self._entry(name))
        entry = self.sources.files[name]
        info = tars.header(name, REGTYPE, 0o644, self._index_mtime(name), entry.size)
        return Member(info, self.sources.index_content(name, self._mtime_in_index))

    def _index_mtime(self, name: str) -> int:
        """It is newer than converted files, or git would read them, and it lacks their filter."""
        converted = self.sources.snapshot.converted
        return max([self._mtime(name), *(self._mtime(each) + 1 for each in converted)])

    def _mtime_in_index(self, name: str) -> int:
        return 0 if name in self._received else self._mtime(name)

    def _mtime(self, name: str) -> int:
        own = self.files[name].mtime
        if self.has_own_times:
            return own
        earlier = self._times.earlier(name)
        if earlier is None:
            # Jobs then agree on the date where they can, and so share an engine's copy.
            return max(own, self._times.newest + 1, self.sources.snapshot.taken)
        # An artifact was built from the sources, and must not become older than they are.
        return max(own, earlier) if name in self._received else earlier

    def _dated(self, files: Mapping[str, Entry]) -> Iterator[tuple[str, Entry]]:
        for name, entry in files.items():
            content_hash = UNKNOWN if name in self._written else entry.hash
            yield name, replace(entry, hash=content_hash, mtime=self._mtime(name))

    def _record_lasting(self) -> None:
        for record_file in self._lasting.values():
            record = Record.of("", self._dated(self.sources.files))
            caches.write(record_file, [], record, self._stop)

    def _consider_cache(self, folder: str, archive: Path) -> None:
        try:
            cache = Cache(archive, self._stop)
        except FileNotFoundError:
            return
        except DamagedCacheError:
            self.notes.append(f"the cache {archive} is damaged, so the job starts without it")
            return
        found = _Times(self.files, self._times.names)
        settings, given = cache.record.read() if cache.record else ("", ())
        deleted = found.compare(given, same_settings=settings == self._settings)
        if found.has_changes:
            inside = posixpath.normpath(folder) + "/"
            deleted = [name for name in deleted if not name.startswith(inside)]
            built = (info.name for info in cache.headers())
            obstacle = self._obstacle(built, cache.newest, deleted)
            if cache.record and settings != self._settings:
                obstacle = obstacle or _old_configuration(cache)
            if obstacle:
                self.notes.append(f"the job starts without its cache of {folder}: {obstacle}")
                return
        found.newest = max(found.newest, cache.newest)
        self._times.add(found)
        self.caches[folder] = cache

    def _consider_warm(self, warm: WarmFiles) -> None:
        found = _Times(self.files, self._times.names)
        deleted = found.compare(warm.given, same_settings=True)
        if found.has_changes:
            self.obstacle = self._obstacle(warm.built, warm.newest, deleted)
        found.newest = max(found.newest, warm.newest)
        self._times.add(found)

    def _obstacle(self, built: Iterable[str], newest: int, deleted: list[str]) -> str:
        """Why newer sources would not be enough to make a build bring these files up to date."""
        if newest > time.time() + _CLOCK_TOLERANCE:
            # Sources that were newer still would make ninja regenerate its files without end.
            return "sources have changed, and it has files that are dated in the future"
        if not deleted:
            return ""
        # make takes `a.o` for up to date when there is no `a.c` to build it from.
        by_stem = {_stem(name): name for name in deleted}
        for name in built:
            if _stem(name) in by_stem:
                return f"{by_stem[_stem(name)]} is gone, and {name} may be built from it"
        # It does the same with a target whose prerequisites, such as `src/*.c`, are now none.
        remaining = {_kind(name) for name in self.files}
        for name in deleted:
            if posixpath.splitext(name)[1] and _kind(name) not in remaining:
                return f"{name} is gone, and was the last of {_kind(name)}"
        return ""

    def _consider_lasting(self, record_file: Path) -> None:
        record = caches.read_record(record_file, self._stop)
        # Jobs share such a folder, so its record has neither one job's settings nor its artifacts.
        found = _Times(self.files, self._times.names)
        settings, given = record.read() if record else ("", ())
        found.compare(given, same_settings=not settings)
        self._times.add(found)


class _Times:
    """Which files are as some caches knew them, and the mtimes that they had then.

    It is kept in an array, since every running job has one and a tree may have 200,000 files.
    """

    _CHANGED = 2**62  # above any time, so that it wins when caches disagree

    def __init__(self, files: Mapping[str, Entry], names: list[str] | None = None) -> None:
        self._files = files
        self.names = sorted(files) if names is None else names
        self._earlier = array("q", [-self._CHANGED]) * len(self.names)
        self.has_changes = False
        self.newest = 0  # the latest mtime in the caches or their records

    def compare(self, given: Iterable[tuple[str, Entry]], same_settings: bool) -> list[str]:
        """Compare the files with one cache's record, and return those that are gone."""
        all_changed = array("q", [self._CHANGED]) * len(self.names)
        self._earlier = all_changed[:]
        deleted = []
        for name, entry in given:
            self.newest = max(self.newest, entry.mtime)
            if entry.same_content(self._files.get(name)):
                self._earlier[bisect_left(self.names, name)] = entry.mtime
            elif name not in self._files and not (stat.S_ISDIR(entry.mode) or is_git_file(name)):
                deleted.append(name)
        changed = (n for n, t in zip(self.names, self._earlier, strict=True) if t == self._CHANGED)
        # Tools look through a link at its target's mtime, a deleted file has none, and make ignores
        # a makefile's. So such changes can be shown to them only by making everything new.
        has_unseen_change = any(
            stat.S_ISLNK(self._files[name].mode) or _MAKEFILE.search(name) for name in changed
        )
        if deleted or has_unseen_change or not same_settings:
            self._earlier = all_changed
        self.has_changes = bool(deleted) or self._CHANGED in self._earlier
        return deleted

    def add(self, other: "_Times") -> None:
        self._earlier = array("q", map(max, self._earlier, other._earlier))
        self.has_changes |= other.has_changes
        self.newest = max(self.newest, other.newest)

    def earlier(self, name: str) -> int | None:
        """None if the file has changed for any of the caches, or if there are none."""
        found = self._earlier[bisect_left(self.names, name)]
        return None if abs(found) == self._CHANGED else found


def _artifact_entries(needs: Mapping[str, Path], stop: Stop) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for info, content in stop.checking(artifacts.members(needs)):
        if info.islnk():
            entries[info.name] = entries[posixpath.normpath(info.linkname)]
        elif not info.isdir():
            digest = hashlib.sha256(ascii(info.linkname).encode())
            for chunk in stop.checking(content):
                digest.update(chunk)
            mode = info.mode | (stat.S_IFLNK if info.issym() else stat.S_IFREG)
            entries[info.name] = Entry(mode, digest.hexdigest(), info.size, int(info.mtime))
    return entries


def _old_configuration(cache: Cache) -> str:
    for info in cache.headers():
        name = posixpath.basename(info.name)
        if name in _STORED_CONFIGURATIONS:
            return f"the job's settings have changed, and its {name} keeps the old ones"
    return ""


def is_git_file(name: str) -> bool:
    return "/.git/" in f"/{name}"


def _stem(path: str) -> str:
    """What `src/a.c` has in common with `a.o`, `a.c.o` and `a.cpython-311.pyc`."""
    name = posixpath.basename(path)
    return name.partition(".")[0] or name


def _kind(path: str) -> str:
    """The pattern for files like this one in its folder, as in `src/*.c`."""
    return posixpath.join(posixpath.dirname(path), "*" + posixpath.splitext(path)[1])
