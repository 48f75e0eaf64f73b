"""Hiding secrets in what jobs print and write.

`forms` knows the ways in which a secret may be written, `finder` finds them in bytes, `stream`
masks a log wherever it is cut, and `reports` masks a report without breaking its syntax.
"""

from ci_matrix.masking.reports import save_masked_report
from ci_matrix.masking.stream import Masker

__all__ = ["Masker", "save_masked_report"]
