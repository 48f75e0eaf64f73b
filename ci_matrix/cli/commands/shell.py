import sys

import click
from msgspec.structs import replace

from ci_matrix.cli.display.streams import AsItIs
from ci_matrix.cli.display.terminal import OwnTerminal
from ci_matrix.cli.options import job_argument, pass_plan, pass_situation
from ci_matrix.cli.run_options import disabled_option, host_option, pass_lending, pull_option
from ci_matrix.cli.signals import stop_on_signals
from ci_matrix.errors import UsageError
from ci_matrix.matrix.decide import Situation
from ci_matrix.matrix.plan import Plan
from ci_matrix.matrix.selection import Selection
from ci_matrix.runner.agenda import agenda_for
from ci_matrix.runner.run import local_origin, open_shell
from ci_matrix.runner.session import Session
from ci_matrix.runner.settings import Lending, Settings


@click.command("shell")
@pass_plan
@job_argument
@pass_situation
@disabled_option
@host_option
@pull_option
@pass_lending
def command(
    plan: Plan,
    name: str,
    situation: Situation,
    include_disabled: bool,
    host: bool,
    pull: bool,
    lending: Lending,
) -> int:
    """Open a shell in a job's container.

    It has the job's sources and environment, and the artifacts of its needs, which run first
    if they must. The exit code is the shell's.

    \b
    Example:
      ci-matrix shell py3.11-gcc12-cpu-debian12-test
    """
    job, situation = plan.job(name), replace(situation, include_disabled=include_disabled)
    agenda = agenda_for(plan, Selection(patterns=(job.name,), situation=situation))
    if not agenda.decisions[job.name].runs:
        raise UsageError(f"{job.name} does not run: {agenda.skip_reason(job.name)}")
    settings = Settings(host=host, pull=pull, lending=lending, parallel=1)
    with stop_on_signals() as stop:
        display = AsItIs(sys.stderr, stop)
        session = Session(plan, local_origin(plan, situation), settings, display, stop)
        return open_shell(session, agenda, job, OwnTerminal())
