"""What `init` and `import` print."""

import click

from ci_matrix.adopt.destination import Written
from ci_matrix.cli.display.output import note, warn
from ci_matrix.errors import count_of
from ci_matrix.providers.templating import command_line


def show_new_matrix(written: Written) -> None:
    for name in written.files:
        click.echo(f"wrote {name}")
    warn(written.todos)
    note(written.notes)
    size = count_of(len(written.plan.jobs), "job")
    if written.todos:
        size += f" and {count_of(len(written.todos), 'TODO')}"
    tool = command_line(written.plan)
    click.echo(f"{size}; next, try `{tool} list`, `{tool} run` and `{tool} generate`")
