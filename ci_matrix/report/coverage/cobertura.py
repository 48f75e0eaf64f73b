"""Cobertura XML."""

import re

from ci_matrix.records.xml_reader import XmlReader, local_name
from ci_matrix.report.coverage.lines import Line, Section, add, branching, plain

_FRACTION = re.compile(r"\(\s*(\d+)\s*/\s*(\d+)\s*\)")  # as in "50% (1/2)"


def read_cobertura(data: bytes, name: str) -> list[Section]:
    reader = _CoberturaReader()
    reader.read([data], name)
    folders = tuple(filter(None, map(str.strip, reader.sources)))
    return [Section(file, lines, folders) for file, lines in reader.files.items()]


class _CoberturaReader(XmlReader):
    format_name = "Cobertura XML"

    def __init__(self) -> None:
        super().__init__()
        self.sources: list[str] = []
        self.files: dict[str, dict[int, Line]] = {}
        self._open: list[str] = []  # the tags from the root down to the current element
        self._lines: dict[int, Line] = {}

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._open.append(local_name(tag))
        match self._open:
            case [root] if root != "coverage":
                raise ValueError(f"it starts with <{root}>, not <coverage>")
            case [_, "project"]:
                raise ValueError("it looks like Clover's")
            case [*_, "source"]:
                self.sources.append("")
            case [*_, "class"]:
                self._lines = self.files.setdefault(attributes["filename"], {})
            # The lines of methods repeat these, often without their branches.
            case [*_, "class", "lines", "line"]:
                add(self._lines, int(attributes["number"]), _line(attributes))

    def end(self, tag: str) -> None:
        self._open.pop()

    def data(self, text: str) -> None:
        if self._open[-1] == "source":
            self.sources[-1] += text


def _line(attributes: dict[str, str]) -> Line:
    ran = float(attributes["hits"]) > 0
    fraction = _FRACTION.search(attributes.get("condition-coverage", ""))
    if not fraction or not int(fraction[2]) or attributes.get("branch", "").lower() == "false":
        return plain(ran)
    missing = attributes.get("missing-branches", "").replace(",", " ").split()
    return branching(int(fraction[1]), int(fraction[2]), missing)
