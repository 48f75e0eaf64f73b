"""What `init` and `import` print."""

import click

from ci_matrix.adopt.writing import Written
from ci_matrix.cli.display.output import note, warn
from ci_matrix.errors import count_of
from ci_matrix.providers.templating import command_line


def show_new_matrix(written: Written) -> None:
    for name in written.files:
        click.echo(f"wrote {name}")
    warn(written.todos)
    note(written.notes)
    tool, marked = command_line(written.plan), count_of(len(written.todos), "TODO")
    size = count_of(len(written.plan.jobs), "job") + (f" and {marked}" if written.todos else "")
    click.echo(f"{size}; next, try `{tool} list`, `{tool} run` and `{tool} generate`")
