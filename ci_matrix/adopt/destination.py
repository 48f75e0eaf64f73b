"""Writes a new matrix file and the files that go with it. Nothing is ever overwritten."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ci_matrix import git
from ci_matrix.adopt import yaml_writer
from ci_matrix.errors import BadFileError, Problem, UsageError
from ci_matrix.files import Folder, TextFile
from ci_matrix.matrix.load import MATRIX_FILES, resolve
from ci_matrix.matrix.plan import Plan
from ci_matrix.matrix.reading.schema import json_schema

SCHEMA_FILE = "matrix.schema.json"
_NO_INSTALL = (
    "ci-matrix was not installed from a URL or from a path in this project, so `install` is left "
    "out; set it, or the variable CI_MATRIX_INSTALL on the provider, to what pip should install"
)


@dataclass(kw_only=True)
class Written:
    """The result of `init` or `import`, for the command to print."""

    files: list[str]
    plan: Plan
    notes: list[str] = field(default_factory=list)
    todos: list[Problem] = field(default_factory=list)


@dataclass(frozen=True)
class _Draft:
    """Files in memory, so that a matrix can be loaded before it is written."""

    texts: Mapping[str, str]

    def exists(self, name: str) -> bool:
        return name in self.texts

    def read(self, name: str, lenient: bool = False) -> TextFile:
        return TextFile(self.texts[name])


class Destination:
    """Where a new matrix goes: `file`, or else the default path. It must not exist yet."""

    schema_line = f"# yaml-language-server: $schema={SCHEMA_FILE}"

    def __init__(self, start: Path, file: Path | None) -> None:
        self.root = start.resolve()
        self.name = MATRIX_FILES[0]
        if file:
            self.name = Path(os.path.relpath(self.root / file, self.root)).as_posix()
        self._folder = Folder(self.root)
        # A matrix under any of the default names would clash with a new default one.
        for name in [self.name] if file else MATRIX_FILES:
            if self._folder.exists(name):
                advice = "move it away, or name another file with --file"
                raise UsageError(f"{name} exists already, and is never overwritten; {advice}")
        self._install = _install_requirement(self.root)

    @property
    def first_keys(self) -> str:
        """`version` and `install`, as YAML."""
        line = "# install: git+https://HOST/ci-matrix.git@COMMIT"
        if self._install:
            line = yaml_writer.dump({"install": self._install}).rstrip()
        return f"version: 1\n{line}  # what pip installs in CI"

    def write(self, matrix: str, extra_files: Mapping[str, str] | None = None) -> Written:
        """Writes the matrix if it loads, with its schema and any `extra_files` that are missing."""
        try:
            plan = resolve(_Draft({self.name: matrix}), self.root, self.name)
        except BadFileError as error:
            found = "\n".join(f"  {problem.message}" for problem in error.problems[:5])
            advice = "simplify the part that this names, and try again"
            raise UsageError(f"the new matrix would not load; {advice}:\n{found}") from None
        schema = PurePosixPath(self.name).with_name(SCHEMA_FILE).as_posix()
        texts = {self.name: matrix, **(extra_files or {})}
        texts[schema] = json.dumps(json_schema(), indent=2) + "\n"
        kept = [name for name in texts if self._folder.exists(name)]
        paths = {name: self._folder.path(name) for name in texts if name not in kept}
        for path in paths.values():
            path.parent.mkdir(parents=True, exist_ok=True)
        for name, path in paths.items():
            with path.open("xb") as file:
                file.write(texts[name].encode())
        notes = [f"{name} is there already, and is kept" for name in kept]
        if not self._install:
            notes.append(_NO_INSTALL)
        return Written(files=list(paths), plan=plan, notes=notes)


def _install_requirement(root: Path) -> str:
    """What pip should install in CI: whatever this copy of the tool was installed from.

    Returns "" if CI could not fetch that. pip records the origin in direct_url.json (PEP 610).
    """
    try:
        recorded = metadata.distribution("ci-matrix").read_text("direct_url.json")
    except metadata.PackageNotFoundError:
        return ""
    origin = json.loads(recorded or "{}")
    url = urlsplit(origin.get("url", ""))
    if url.scheme == "file":
        if "vcs_info" in origin:  # a commit of a local repository, which CI cannot reach
            return ""
        path = Path(url2pathname(url.path), origin.get("subdirectory", ""))
        return _path_in_checkout(root, path.resolve())
    # A query may hold a token. We must not write that down, and the URL may fail without it.
    if not url.netloc or url.query:
        return ""

    user, _, host = url.netloc.rpartition("@")
    if user == "git":  # SSH needs this user; any other is a credential, and is dropped
        host = f"git@{host}"
    address = url._replace(netloc=host, fragment="").geturl()
    vcs = origin.get("vcs_info")
    if vcs:
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    options = {
        "sha256": origin.get("archive_info", {}).get("hashes", {}).get("sha256"),
        "subdirectory": origin.get("subdirectory"),
    }
    fragment = "&".join(f"{key}={value}" for key, value in options.items() if value)
    return f"{address}#{fragment}" if fragment else address


def _path_in_checkout(root: Path, path: Path) -> str:
    """The path relative to the root, or "" if a checkout of the repository would not have it."""
    if not (path.is_relative_to(root) and path.exists()):
        return ""
    relative = path.relative_to(root).as_posix()
    if relative == ".":
        return relative
    if git.output(root, "check-ignore", "--", relative):
        return ""
    return f"./{relative}"
