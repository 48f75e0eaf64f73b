"""Printing what `generate` did, or would do."""

from collections.abc import Sequence

import click

from ci_matrix.providers.generate import Change

_MOST_LINES = 60


def show_written(changes: Sequence[Change]) -> None:
    for change in changes:
        click.echo(f"{change.action} {change.path}")


def describe_drift(changes: Sequence[Change], fix: str) -> str:
    parts = []
    for change in changes:
        parts.append(f"{change.path} is {change.fault}")
        lines = change.diff().splitlines() if change.old and change.new else []
        parts += lines[:_MOST_LINES]
        if len(lines) > _MOST_LINES:
            parts.append(f"... and {len(lines) - _MOST_LINES:,} more lines")
    return "\n".join([*parts, f"run `{fix} generate` and commit the result"])
