import click

from ci_matrix.cli.display.output import note
from ci_matrix.cli.options import pass_plan
from ci_matrix.cli.remote_options import Remote, pass_remote
from ci_matrix.errors import count_of
from ci_matrix.matrix.plan import Plan


@click.command("retest")
@pass_plan
@click.argument("patterns", nargs=-1, metavar="[PATTERN]...")
@pass_remote
@click.option("--dry-run", is_flag=True, help="Name the jobs, and start nothing.")
def command(plan: Plan, patterns: tuple[str, ...], remote: Remote, dry_run: bool) -> None:
    """Rerun failed jobs on the provider, and the jobs that wait for them.

    With neither --pr nor --commit, those of the commit that is checked out.
    It needs GITHUB_TOKEN or CIRCLE_TOKEN.

    \b
    Examples:
      ci-matrix retest --pr 123
      ci-matrix retest '*rocm*' --commit main
    """
    from ci_matrix.remote import retest
    from ci_matrix.remote.latest_runs import find_runs

    client, target = remote.find(plan)
    runs = find_runs(plan, client, target, remote.pipeline).latest
    reruns = retest.choose(plan, runs, patterns)
    verb = "Would rerun" if dry_run else "Rerunning"
    for run, jobs, extra in reruns if dry_run else retest.start(client, reruns):
        click.echo(f"{verb} {count_of(len(jobs), 'job')} of pipeline {run.pipeline}:")
        click.echo("\n".join([*(f"- {job.name}" for job in jobs), run.url]).rstrip())
        if extra:
            note([f"{client.name} reruns one failed job or all of them, so it took {extra} more"])
    if not reruns:
        click.echo(f"No job of {target.title} has failed.")
