import shutil
import sys
from pathlib import Path

import click

from ci_matrix.cli.display.output import note
from ci_matrix.cli.display.run_summary import rows, totals, verdict
from ci_matrix.cli.options import complete_jobs
from ci_matrix.cli.run_options import pass_root
from ci_matrix.errors import UsageError, suggest
from ci_matrix.records import history
from ci_matrix.records.run import JobRecord, RunRecord, Status


@click.command("logs")
@pass_root
@click.argument("name", metavar="[JOB]", required=False, shell_complete=complete_jobs)
@click.option("--run", "run_id", metavar="ID", help="This run, or the one whose id ends with ID.")
@click.option(
    "--try", "number", type=click.IntRange(1), metavar="N", help="This try, not the last."
)
@click.option("--list", "listing", is_flag=True, help="List the runs that are kept.")
def command(
    root: Path, name: str | None, run_id: str | None, number: int | None, listing: bool
) -> None:
    """Print a job's latest log.

    With no JOB, show the results of the latest run.

    \b
    Examples:
      ci-matrix logs py3.11-gcc12-cpu-debian12-test
      ci-matrix logs --list
    """
    chosen = history.find(root, run_id) if run_id else None
    runs = [chosen] if chosen else [run for run in history.runs(root) if run.jobs]
    runs = runs or [history.find(root)]  # raises an error that says why there are none
    if name:
        _print_log(*_latest(runs, name), number)
    elif listing:
        click.echo("\n".join(map(_heading, runs)))
    else:
        click.echo("\n".join([_heading(runs[0]), "", *rows(runs[0])]))


def _heading(run: RunRecord) -> str:
    state = ""
    if run.interrupted:
        state = "interrupted"
    elif not run.finished:
        state = "still running"
    source = f"{run.branch} {run.commit[:10]}".strip()
    if run.dirty:
        source += "+changes"
    when = f"{run.started.astimezone():%Y-%m-%d %H:%M}"
    return "  ".join(filter(None, [run.id, when, source, totals(run), state]))


def _latest(runs: list[RunRecord], name: str) -> tuple[RunRecord, JobRecord]:
    """The latest run that really ran the job, or else one that reused or skipped it."""
    found = [(run, job) for run in runs for job in run.jobs if job.name.lower() == name.lower()]
    if not found:
        known = (job.name for run in runs for job in run.jobs)
        raise UsageError(f"no run that is kept has a job {name!r}{suggest(name, known, 3)}")
    for run, job in found:
        if job.status not in (Status.CACHED, Status.SKIPPED) and job.log.exists():
            return run, job
    return found[0]


def _print_log(run: RunRecord, job: JobRecord, number: int | None) -> None:
    logs = sorted(job.log.parent.glob("try-*.log"), key=lambda path: (len(path.name), path.name))
    if (number or 1) > len(logs):
        have = {0: "no log", 1: "one try"}.get(len(logs), f"only {len(logs)} tries")
        raise UsageError(f"in run {run.id}, {job.name} has {have}; it is {verdict(job)}")
    with logs[(number or len(logs)) - 1].open("rb") as log:
        if job.tries or job.status is Status.CANCELLED:
            shutil.copyfileobj(log, sys.stdout.buffer)
        else:  # it never ran, so the log only quotes the reason
            click.echo(log.read().decode(errors="replace"), nl=False)
    sys.stdout.flush()
    tries = f", try {number or len(logs)} of {len(logs)} (see --try)" if len(logs) > 1 else ""
    live = not (run.finished or run.interrupted) and job.status is Status.CANCELLED
    note([f"run {run.id}{tries}: {'still running' if live else verdict(job)}"])
