import click
from msgspec.structs import replace

from ci_matrix.cli.options import pass_plan, pass_selection
from ci_matrix.cli.toggling import note_exceptions, targets, toggle
from ci_matrix.matrix.plan import Plan
from ci_matrix.matrix.selection import Selection


@click.command("enable")
@pass_plan
@pass_selection
def command(plan: Plan, selection: Selection) -> None:
    """Let disabled jobs run again.

    Removes their entries from disabled-configs.txt, or exempts them from a glob with a ! line,
    and regenerates the CI files that were generated before.

    \b
    Example:
      ci-matrix enable py3.11-gcc12-cpu-debian12-test
    """
    # An entry can outlive its job, and must still be removable.
    written, index = {entry.pattern for entry in plan.disabled.entries}, plan.index()
    stale = [p for p in selection.patterns if p in written and not index.find(p)]
    rest = replace(selection, patterns=tuple(p for p in selection.patterns if p not in stale))
    patterns = list(stale)
    if rest.patterns or not stale:
        patterns += targets(plan, rest)
    note_exceptions(
        toggle(plan, lambda editor: editor.enable(patterns)), patterns, want_running=True
    )
