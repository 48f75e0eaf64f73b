"""A `.git` folder that stands alone: history and index, and no hooks or credentials."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from ci_matrix import git
from ci_matrix.errors import MachineError
from ci_matrix.workspace import disk, tars
from ci_matrix.workspace.tars import Member

_MANY_OBJECTS = 100
_SETTINGS = (
    r"^(core\.(repositoryformatversion|filemode|autocrlf|eol|symlinks)"
    r"|extensions\.(objectformat|partialclone)"
    r"|remote\..*\.(url|fetch|promisor|partialclonefilter)"
    r"|branch\..*\.(remote|merge)|submodule\..*\.(url|active))$"
)


class Repository(NamedTuple):
    top: Path
    own: Path  # this worktree's part of the git folder
    common: Path
    prefix: str  # of the folder that was asked about: "" or "sub/folder/"

    @classmethod
    def around(cls, folder: Path) -> Self | None:
        questions = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-prefix")
        answer = git.ask(folder, "rev-parse", *questions)
        if answer is None:
            return None
        top, own, common, prefix = os.fsdecode(answer).split("\n")[:4]
        return cls(Path(top), folder / own, folder / common, prefix)

    def refs(self) -> bytes:
        listed = git.ask(self.top, "for-each-ref", "--format=%(objectname) %(refname)") or b""
        return b"".join(line for line in listed.splitlines(True) if b" refs/stash" not in line)

    def members(self, refs: bytes) -> Iterator[Member]:
        """Named from the git folder. Refs are asked of git, which has several ways to keep them."""
        branch = git.ask_line(self.top, "symbolic-ref", "--quiet", "HEAD")
        head = f"ref: {branch}" if branch else git.commit(self.top)
        yield from map(tars.folder, (".", "info", "objects", "refs", "refs/heads", "refs/tags"))
        yield tars.file("HEAD", os.fsencode(f"{head}\n"))
        yield tars.file("packed-refs", refs)
        yield tars.file("config", self._config())
        for name in ("shallow", "info/exclude"):
            yield from disk.walk(self.common / name, name)
        for shared in self.own.glob("sharedindex.*"):
            yield from disk.walk(shared, shared.name)
        yield from self._index()
        for store in self._object_stores():
            yield from disk.walk((store / "pack").resolve(), "objects/pack")
            yield from self._loose_objects(store)

    def _loose_objects(self, store: Path) -> Iterator[Member]:
        """In one pack, if they are many: an engine takes far longer over a file than git does."""
        loose = [path for path in store.glob("??/*") if re.fullmatch("[0-9a-f]+", path.name)]
        if len(loose) > _MANY_OBJECTS:
            with tempfile.TemporaryDirectory() as scratch:
                (packs := Path(scratch, "pack")).mkdir()
                if self._tell(
                    ["pack-objects", "--quiet", "--window=0", "--compression=1", f"{packs}/pack"],
                    "".join(f"{path.parent.name}{path.name}\n" for path in loose).encode(),
                    GIT_OBJECT_DIRECTORY=scratch,
                    GIT_ALTERNATE_OBJECT_DIRECTORIES=str(store.absolute()),
                ):
                    yield from disk.walk(packs, "objects/pack")
                    return
        for path in loose:
            yield from disk.walk(path, f"objects/{path.parent.name}/{path.name}")

    def _tell(self, arguments: list[str], text: bytes, **elsewhere: str) -> bool:
        """Run a git command that the variables point away from the user's own files."""
        env = os.environ | elsewhere
        command = ["git", *arguments]
        done = subprocess.run(command, cwd=self.top, env=env, input=text, capture_output=True)
        return done.returncode == 0

    def _config(self) -> bytes:
        found = git.ask(self.top, "config", "--local", "-z", "--get-regexp", _SETTINGS) or b""
        lines = []
        for setting in filter(None, os.fsdecode(found).split("\0")):
            key, has_value, value = setting.partition("\n")
            section, *middle, name = _without_login(key).split(".")
            title = f"{section} {_quoted('.'.join(middle))}" if middle else section
            shown = _quoted(_without_login(value)) if has_value else "true"
            lines.append(f"[{title}]\n\t{name} = {shown}\n")
        return os.fsencode("".join(lines))

    def _index(self) -> Iterator[Member]:
        index = self.own / "index"
        if not (self.prefix and index.exists()):
            yield from disk.walk(index, "index")
            return
        # The rest of the repository stays behind, and git must not think it deleted.
        names = (git.ask(self.top, "ls-files", "-z") or b"").split(b"\0")
        others = [name for name in names if name and not name.startswith(os.fsencode(self.prefix))]
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(shutil.copy2(index, scratch))
            marked = self._tell(
                ["update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin"],
                b"".join(name + b"\0" for name in others),
                GIT_INDEX_FILE=str(copy),
            )
            yield from disk.walk(copy if marked else index, "index")

    def _object_stores(self) -> list[Path]:
        stores = [self.common / "objects"]
        for store in stores:
            alternates = store / "info" / "alternates"
            lines = alternates.read_text().splitlines() if alternates.exists() else []
            named = ((store / line).resolve() for line in lines if line and line[0] != "#")
            stores += [other for other in named if other.is_dir() and other not in stores]
        return stores

    def files(self) -> list[str]:
        names = git.files(self.top / self.prefix)
        if names is None:
            raise MachineError(f"git cannot list the files of {self.top}; see `git status` there")
        return sorted({name.rstrip("/") for name in names})


def _without_login(text: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", text)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
