"""Printing what `generate` did, or would do."""

import difflib
from collections.abc import Sequence

import click

from ci_matrix.providers.generate import Change

_MAX_DIFF_LINES = 60


def show_written(changes: Sequence[Change]) -> None:
    for change in changes:
        action = "removed" if change.new is None else "wrote"
        click.echo(f"{action} {change.path}")


def describe_drift(changes: Sequence[Change], command_line: str) -> str:
    lines = []
    for change in changes:
        if change.old is None:
            lines.append(f"{change.path} is missing")
        elif change.new is None:
            lines.append(f"{change.path} is left over")
        else:
            lines.append(f"{change.path} is out of date")
            lines += _short_diff(change.path, change.old, change.new)
    return "\n".join([*lines, f"run `{command_line} generate` and commit the result"])


def _short_diff(path: str, old: str, new: str) -> list[str]:
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    diff = difflib.unified_diff(before, after, path, f"{path} (generated)", n=2)
    lines = "".join(diff).splitlines()
    if len(lines) > _MAX_DIFF_LINES:
        return [*lines[:_MAX_DIFF_LINES], f"... and {len(lines) - _MAX_DIFF_LINES:,} more lines"]
    return lines
