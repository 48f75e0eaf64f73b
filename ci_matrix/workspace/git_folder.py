"""The `.git` folder that a job gets: history and index, but no hooks or credentials."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ci_matrix import git
from ci_matrix.errors import MachineError
from ci_matrix.workspace import disk, git_index, tars
from ci_matrix.workspace.repository import Repository, quoted
from ci_matrix.workspace.tars import Member

_MANY_OBJECTS = 100
_COPIED_SETTINGS = (
    r"^(core\.(repositoryformatversion|filemode|autocrlf|eol|symlinks)"
    r"|extensions\.(objectformat|partialclone)"
    r"|remote\..*\.(url|fetch|promisor|partialclonefilter)"
    r"|branch\..*\.(remote|merge)|submodule\..*\.(url|active))$"
)


class GitFolder:
    """Stands alone even if the original is a worktree, a submodule, or borrows its objects."""

    def __init__(self, repository: Repository, commit: str = "", index: Path | None = None) -> None:
        """A commit and its index take the place of the checkout's HEAD and index.

        All but the objects is read here, so that `parts` describes exactly what is copied.
        """
        self._repository = repository
        self.index = self._read_index(index or repository.git_folder / "index")
        branch = "" if commit else repository.line("symbolic-ref", "--quiet", "HEAD")
        head = f"ref: {branch}" if branch else commit or repository.head()
        # Git has several ways to store refs, so we ask it and do not copy its files.
        listed = repository.output("for-each-ref", "--format=%(objectname) %(refname)") or b""
        refs = [ref for ref in listed.splitlines(keepends=True) if b" refs/stash" not in ref]
        self._files = {
            "HEAD": os.fsencode(f"{head}\n"),
            "packed-refs": b"".join(refs),
            "config": self._read_config(),
        }
        for name in ("shallow", "info/exclude"):
            if (repository.common_folder / name).is_file():
                self._files[name] = (repository.common_folder / name).read_bytes()

    def parts(self) -> dict[str, bytes]:
        """All that a job can see here, by a name for people. Objects follow from the refs."""
        staged = hashlib.sha256()
        for entry in git_index.entries(self.index, self._repository.algorithm):
            staged.update(ascii((entry.name, entry.mode, entry.object_id, entry.flags)).encode())
        files = self._files
        return {
            "git HEAD": files["HEAD"],
            "git refs": files["packed-refs"],
            "git index": staged.digest(),
            "git history depth": files.get("shallow", b""),
            "git settings": files["config"] + b"\0" + files.get("info/exclude", b""),
        }

    def members(self) -> Iterator[Member]:
        """Named from the git folder. The index is left to the caller, who knows files' times."""
        yield from map(tars.folder, (".", "info", "objects", "refs", "refs/heads", "refs/tags"))
        for name, data in self._files.items():
            yield tars.file(name, data)
        for store in self._object_stores():
            yield from disk.walk((store / "pack").resolve(), "objects/pack")
            yield from self._loose_objects(store)

    def _read_config(self) -> bytes:
        found = self._repository.output("config", "--local", "-z", "--get-regexp", _COPIED_SETTINGS)
        lines = []
        for setting in git.records(found or b""):
            key, has_value, value = setting.partition("\n")
            section, *subsection, name = _without_login(key).split(".")
            if subsection:
                section += " " + quoted(".".join(subsection))
            shown = quoted(_without_login(value)) if has_value else "true"
            lines.append(f"[{section}]\n\t{name} = {shown}\n")
        return os.fsencode("".join(lines) + git_index.SETTINGS)

    def _read_index(self, index: Path) -> bytes:
        """In its plainest form: one file, with an entry for every path. Empty if there is none."""
        if not index.exists():
            return b""
        repository = self._repository
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(shutil.copy2(index, scratch))

            def update(*options: str, stdin: bytes = b"") -> bool:
                # With no date on the index, git does not read recent files again to check them,
                # which would run filters that may not be installed.
                os.utime(copy, (0, 0))
                return (
                    repository.with_index(copy, "update-index", *options, stdin=stdin) is not None
                )

            if not update("--no-split-index", "--index-version=2", "--force-write-index"):
                raise MachineError(f"git cannot read {index}; see `git status` in {repository.top}")
            if repository.prefix:
                # A job gets only the project's own files. Git must not think the rest deleted.
                entries = git_index.entries(copy.read_bytes(), repository.algorithm)
                others = (e.name for e in entries if not e.name.startswith(repository.prefix))
                names = os.fsencode("".join(f"{name}\0" for name in others))
                update("--skip-worktree", "-z", "--stdin", stdin=names)
            return copy.read_bytes()

    def _object_stores(self) -> list[Path]:
        """The repository's own folder of objects, and those that it borrows from."""
        stores = [self._repository.common_folder / "objects"]
        for store in stores:  # the list grows, since a store may borrow in turn
            alternates = store / "info" / "alternates"
            if not alternates.exists():
                continue
            for line in os.fsdecode(alternates.read_bytes()).splitlines():
                other = (store / line).resolve()
                if line and not line.startswith("#") and other.is_dir() and other not in stores:
                    stores.append(other)
        return stores

    def _loose_objects(self, store: Path) -> Iterator[Member]:
        """Many are packed first: an engine is much slower with each file than git is."""
        loose = [path for path in store.glob("??/*") if re.fullmatch("[0-9a-f]+", path.name)]
        if len(loose) > _MANY_OBJECTS:
            with tempfile.TemporaryDirectory() as scratch:
                packs = Path(scratch, "pack")
                packs.mkdir()
                packed = self._repository.output(
                    *("pack-objects", "--quiet", "--window=0", "--compression=1", f"{packs}/pack"),
                    stdin="".join(f"{path.parent.name}{path.name}\n" for path in loose).encode(),
                    # Git writes its temporary files among its objects, so it is given another home.
                    GIT_OBJECT_DIRECTORY=scratch,
                    GIT_ALTERNATE_OBJECT_DIRECTORIES=str(store.absolute()),
                )
                if packed is not None:
                    yield from disk.walk(packs, "objects/pack")
                    return
        for path in loose:
            yield from disk.walk(path, f"objects/{path.parent.name}/{path.name}")


def _without_login(text: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", text)
