"""Plain printing, with colour on a terminal. It avoids rich, which is slow to import."""

import os
from collections.abc import Iterable

import click
import msgspec


def paint(text: str, colour: str) -> str:
    """click drops the colour when the output is no terminal."""
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=colour)


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value), indent=2).decode())


def note(messages: Iterable[object]) -> None:
    for message in messages:
        click.echo(f"{paint('note', 'cyan')}: {message}", err=True)


def warn(messages: Iterable[object]) -> None:
    for message in messages:
        click.echo(f"{paint('warning', 'yellow')}: {message}", err=True)
