"""What the opt-in workflows call. They hold a write token, and never check out a pull request."""

from pathlib import Path

import click

from ci_matrix.cli.display.output import note
from ci_matrix.cli.options import pass_plan
from ci_matrix.cli.remote_options import Remote, connect
from ci_matrix.matrix.plan import Plan

event_option = click.option(
    "--event",
    "path",
    type=click.Path(path_type=Path),
    envvar="GITHUB_EVENT_PATH",
    show_envvar=True,
    required=True,
    help="The JSON of the event.",
)


@click.command("comment")
@pass_plan
@event_option
def comment_command(plan: Plan, path: Path) -> None:
    """Keep the report on a `workflow_run` event's pull request.

    \b
    Example:
      ci-matrix ci comment --event event.json
    """
    from ci_matrix.providers.github.api import event, pulls
    from ci_matrix.remote.errors import NoRunError
    from ci_matrix.report.build import build_report

    run = event.read(path).workflow_run
    numbers = pulls.of_run(connect(plan).github, run) if run else []
    for remote in (Remote(pr=number, provider="github") for number in numbers):
        try:
            remote.post(plan, build_report(remote.evidence(plan)))
        except NoRunError as error:  # a newer push, whose own run will bring us back
            note([error])
    if not numbers:
        note(["the event is no run of an open pull request"])


@click.command("answer")
@pass_plan
@event_option
def answer_command(plan: Plan, path: Path) -> None:
    """Answer an `issue_comment` event that says "retest this please".

    \b
    Example:
      ci-matrix ci answer --event event.json
    """
    from ci_matrix.providers.github.api import bot, event

    note([bot.answer(connect(plan), event.read(path))])
