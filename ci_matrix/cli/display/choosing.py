"""Which display suits a run."""

import os
from itertools import pairwise
from typing import TextIO

from ci_matrix.cancellation import Stop
from ci_matrix.cli.display.streams import AsItIs, Display, Prefixed
from ci_matrix.runner.agenda import Agenda


def display_for(agenda: Agenda, out: TextIO, stop: Stop) -> Display:
    jobs = agenda.runnable
    in_a_row = all(
        earlier.name in agenda.decisions[later.name].needs for earlier, later in pairwise(jobs)
    )
    if len(jobs) <= 1 or (len(agenda.asked) == 1 and in_a_row):
        return AsItIs(out, stop)
    if out.isatty() and os.environ.get("TERM") != "dumb":
        from ci_matrix.cli.display.live_table import LiveTable

        return LiveTable(out, stop, agenda.jobs)
    return Prefixed(out, stop, (job.name for job in jobs))
