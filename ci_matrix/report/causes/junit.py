"""The failed tests in a JUnit file, read as a stream."""

from functools import partial
from pathlib import Path

from ci_matrix.files import open_decompressed
from ci_matrix.report.causes.cause import Cause, digest, excerpt_line
from ci_matrix.report.xml_reader import XmlReader, local_name
from ci_matrix.text import safe_line

_CONTEXT_LINES = 12
_KEPT_CHARACTERS = 2**14
_CHUNK_BYTES = 2**20  # large, because expat parses a tag again for each chunk that it spans


def failed_tests(path: Path) -> list[Cause]:
    """A cause of kind `test` for each: `text` is its name, and `detail` its message.

    `line` is a line of the JUnit file. Raises BadFileError.
    """
    name = safe_line(str(path))
    reader = _JunitReader()
    with open_decompressed(path, name, "report") as file:
        reader.read(iter(partial(file.read, _CHUNK_BYTES), b""), name)
    return list(reader.failures.values())


class _JunitReader(XmlReader):
    format_name = "JUnit XML"

    def __init__(self) -> None:
        super().__init__()
        self.failures: dict[str, Cause] = {}
        self._seen_root = False
        self._test = ""
        self._test_line = 0
        self._message: str | None = None  # None unless the current test has failed
        self._output = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = local_name(tag)
        if not self._seen_root and tag not in ("testsuites", "testsuite"):
            raise ValueError(f"it starts with <{tag}>, not <testsuites>")
        self._seen_root = True
        if tag == "testcase":
            # ctest gives the same text for both, which should appear once.
            parts = dict.fromkeys([attributes.get("classname"), attributes.get("name")])
            self._test = ".".join(filter(None, parts)) or "(unnamed test)"
            self._test_line = self.line
            self._message = None
            self._output = ""
        elif tag in ("failure", "error") and self._test and self._message is None:
            self._message = attributes.get("message", "")[:_KEPT_CHARACTERS]

    def data(self, text: str) -> None:
        if self._message is not None:
            self._output += text[: _KEPT_CHARACTERS - len(self._output)]

    def end(self, tag: str) -> None:
        if local_name(tag) != "testcase":
            return
        if self._message is not None:
            cause = self._cause(self._message)
            self.failures.setdefault(cause.identity, cause)
        self._test = ""
        self._message = None

    def _cause(self, message: str) -> Cause:
        lines = [excerpt_line(line) for line in self._output.splitlines() if line.strip()]
        detail = excerpt_line(" ".join(message.split()))
        if not detail and lines:
            detail = lines[0].strip()
        return Cause(
            line=self._test_line,
            text=excerpt_line(self._test),
            kind="test",
            identity=digest("test", self._test),
            detail=detail,
            after=tuple(lines[:_CONTEXT_LINES]),
        )
