"""The `.git` folder that a job gets: history and index, but no hooks or credentials."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ci_matrix import git
from ci_matrix.workspace import disk, tars
from ci_matrix.workspace.repository import Repository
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
        """A commit and its index take the place of the checkout's HEAD and index."""
        self._repository = repository
        self._index_file = index or repository.git_folder / "index"
        branch = "" if commit else repository.line("symbolic-ref", "--quiet", "HEAD")
        self._head = f"ref: {branch}" if branch else commit or repository.head()
        # Git has several ways to store refs, so we ask it and do not copy its files.
        refs = repository.output("for-each-ref", "--format=%(objectname) %(refname)") or b""
        self._refs = [ref for ref in refs.splitlines(keepends=True) if b" refs/stash" not in ref]

    def tags(self) -> bytes:
        return b"".join(ref for ref in self._refs if b" refs/tags/" in ref)

    def members(self) -> Iterator[Member]:
        """Named from the git folder."""
        repository = self._repository
        yield from map(tars.folder, (".", "info", "objects", "refs", "refs/heads", "refs/tags"))
        yield tars.file("HEAD", os.fsencode(f"{self._head}\n"))
        yield tars.file("packed-refs", b"".join(self._refs))
        yield tars.file("config", self._config())
        for name in ("shallow", "info/exclude"):
            yield from disk.walk(repository.common_folder / name, name)
        for shared in repository.git_folder.glob("sharedindex.*"):
            yield from disk.walk(shared, shared.name)
        yield from self._index()
        for store in self._object_stores():
            yield from disk.walk((store / "pack").resolve(), "objects/pack")
            yield from self._loose_objects(store)

    def _config(self) -> bytes:
        found = self._repository.output("config", "--local", "-z", "--get-regexp", _COPIED_SETTINGS)
        lines = []
        for setting in git.records(found or b""):
            key, has_value, value = setting.partition("\n")
            section, *subsection, name = _without_login(key).split(".")
            if subsection:
                section += " " + _quoted(".".join(subsection))
            shown = _quoted(_without_login(value)) if has_value else "true"
            lines.append(f"[{section}]\n\t{name} = {shown}\n")
        return os.fsencode("".join(lines))

    def _index(self) -> Iterator[Member]:
        repository, index = self._repository, self._index_file
        if not (repository.prefix and index.exists()):
            yield from disk.walk(index, "index")
            return
        # A project in a subfolder gets only its own files. Git must not think the rest deleted.
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(shutil.copy2(index, scratch))
            names = git.records(repository.with_index(copy, "ls-files", "-z") or b"")
            others = "".join(f"{n}\0" for n in names if not n.startswith(repository.prefix))
            command = ("update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin")
            repository.with_index(copy, *command, stdin=os.fsencode(others))
            yield from disk.walk(copy, "index")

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


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
