"""Why a job failed, from its log and its JUnit files.

A log passes through `blocks` (plain text, a piece at a time), `scan` (the lines that rules match),
`rank` (likeliest cause first) and `find` (a `Cause` for each). With a passing log, its
`baseline`, `rank_by_baseline` takes the place of `rank`.
"""

from ci_matrix.report.causes.baseline import Baseline
from ci_matrix.report.causes.cause import Cause
from ci_matrix.report.causes.find import causes_in, find_causes, read_baseline
from ci_matrix.report.causes.junit import failed_tests, failed_tests_in
from ci_matrix.report.causes.rule import Rules
from ci_matrix.report.causes.rulefile import load_rules

__all__ = [
    "Baseline",
    "Cause",
    "Rules",
    "causes_in",
    "failed_tests",
    "failed_tests_in",
    "find_causes",
    "load_rules",
    "read_baseline",
]
