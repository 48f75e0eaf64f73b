"""The commands that generated YAML calls. Old YAML must keep working, so these only ever grow."""

import os
from typing import Any

import click

from ci_matrix import git
from ci_matrix.cli.ci_pulls import answer_command, comment_command
from ci_matrix.cli.options import pass_plan
from ci_matrix.cli.run_options import host_option, pass_lending
from ci_matrix.matrix.decide import Situation, decide
from ci_matrix.matrix.plan import Plan
from ci_matrix.providers.dispatch import check_exact, planned_jobs
from ci_matrix.providers.event import read_event
from ci_matrix.providers.github.render import artifact_downloads

pipeline_option = click.option("--pipeline", envvar="CI_MATRIX_PIPELINE", show_envvar=True)


@click.group("ci")
def command() -> None:
    """What the generated CI files call.

    \b
    Example:
      ci-matrix ci run py3.11-gcc12-cpu-debian12-build
    """


def _situation(plan: Plan, pipeline: str | None, base: str | None = None) -> Situation:
    event = read_event(os.environ)
    return Situation(
        pipeline=plan.pipeline(pipeline) if pipeline else None,
        provider=event.provider,
        branch=event.branch,
        changed=git.changed_between(plan.root, base, "HEAD") if base and not event.tag else None,
    )


def _print_outputs(outputs: dict[str, object]) -> None:
    for name, value in outputs.items():
        click.echo(f"{name}={value}")


@command.command("plan")
@pass_plan
@pipeline_option
@click.option("--base", envvar="CI_MATRIX_BASE", show_envvar=True, help="The commit to diff with.")
@click.option("--pattern", envvar="CI_MATRIX_PATTERN", show_envvar=True, default="")
@click.option("--jobs", envvar="CI_MATRIX_JOBS", show_envvar=True, default="")
def plan_command(
    plan: Plan, pipeline: str | None, base: str | None, pattern: str, jobs: str
) -> None:
    """Print the jobs that this event runs, and how many of them must pass."""
    situation = _situation(plan, pipeline, base)
    decisions = decide(plan, situation)
    planned = planned_jobs(plan, decisions, tuple(f"{pattern} {jobs}".split()))
    check_exact(jobs, planned)
    running = set(planned)
    if base and situation.changed is None:
        click.echo("What changed is unknown, so `paths` skips nothing.", err=True)
    for name, decision in decisions.items():
        verdict = "runs" if name in running else "skipped"
        reason = (
            "it was not asked for" if decision.runs and name not in running else decision.reason
        )
        click.echo(f"{verdict:8}{name}" + (f": {reason}" if reason else ""), err=True)
    required = sum(not plan.jobs[name].unstable for name in planned)
    _print_outputs({"jobs": f"|{'|'.join(planned)}|", "required": required})


@command.command("run")
@click.argument("name", metavar="JOB")
@pass_plan
@pipeline_option
@host_option
@pass_lending
def run_command(plan: Plan, name: str, pipeline: str | None, **chosen: Any) -> int:
    """Run one job and none of its needs. Fails unless the job ran and passed."""
    from ci_matrix.cli.ci_job import run_job
    from ci_matrix.runner.settings import Settings

    situation, event = _situation(plan, pipeline), read_event(os.environ)
    return run_job(plan, plan.job(name), situation, event, Settings(**chosen))


@command.command("describe")
@click.argument("name", metavar="JOB")
@pass_plan
@pipeline_option
def describe_command(plan: Plan, name: str, pipeline: str | None) -> None:
    """Print what must be fetched before a job, and kept after it."""
    job = plan.job(name)
    needs = decide(plan, _situation(plan, pipeline))[job.name].needs
    downloads = artifact_downloads([need for need in needs if plan.jobs[need].artifacts])
    flags = {"artifacts": job.artifacts, "cache": job.cache}
    _print_outputs({**downloads, **{key: str(bool(on)).lower() for key, on in flags.items()}})


command.add_command(comment_command)
command.add_command(answer_command)
