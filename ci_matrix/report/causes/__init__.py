"""Why a job failed, from its log and its JUnit files.

A log passes through `blocks` (plain text, a piece at a time), `scan` (the lines that rules match),
`rank` (likeliest cause first) and `find` (a `Cause` for each).
"""

from ci_matrix.report.causes.cause import Cause
from ci_matrix.report.causes.find import causes_in, find_causes
from ci_matrix.report.causes.junit import failed_tests, failed_tests_in
from ci_matrix.report.causes.rule import Rules
from ci_matrix.report.causes.rulefile import load_rules

__all__ = [
    "Cause",
    "Rules",
    "causes_in",
    "failed_tests",
    "failed_tests_in",
    "find_causes",
    "load_rules",
]
