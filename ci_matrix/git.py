"""Running git to read a repository. Nothing here changes one."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from ci_matrix.errors import UsageError


def ask(
    folder: Path, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes | None:
    """What git prints, or None if it fails or is not installed. `env` adds variables."""
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", *arguments],
            cwd=folder,
            env={**os.environ, **(env or {})},
            input=stdin,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        return None
    return done.stdout if done.returncode == 0 else None


def ask_line(folder: Path, *arguments: str) -> str:
    return os.fsdecode(ask(folder, *arguments) or b"").strip()


def ask_paths(folder: Path, command: str, *arguments: str) -> list[str] | None:
    output = ask(folder, command, "-z", *arguments)
    return None if output is None else list(records(output))


def records(output: bytes) -> Iterator[str]:
    """The parts of what a command printed with `-z`, one at a time, since there may be many."""
    return (os.fsdecode(match[0]) for match in re.finditer(rb"[^\0]+", output))


def files(folder: Path) -> list[str] | None:
    """What git tracks or would add, under the folder and named from it."""
    return ask_paths(folder, "ls-files", "--cached", "--others", "--exclude-standard")


def branch(folder: Path) -> str:
    return ask_line(folder, "branch", "--show-current")


def commit(folder: Path, revision: str = "HEAD") -> str:
    """The revision's full hash, or "" if there is no such commit."""
    return ask_line(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")


def known_commit(folder: Path, revision: str) -> str:
    found = commit(folder, revision)
    if not found:
        raise UsageError(f"git knows no commit {revision!r} here; name a branch, a tag or a hash")
    return found


def diff(folder: Path, *commits: str) -> str | None:
    """A unified diff of the folder, in the usual form whatever git is configured to print."""
    options = ["--no-color", "--no-ext-diff", "--no-textconv", "--find-renames", "--relative"]
    output = ask(folder, "diff", *options, "--unified=0", "--dst-prefix=b/", *commits, "--")
    return None if output is None else output.decode(errors="replace")
