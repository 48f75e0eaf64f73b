"""Reads a test tool's XML as a stream, without letting it expand entities."""

from collections.abc import Iterable

from defusedxml import EntitiesForbidden
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from ci_matrix.files import refusal
from ci_matrix.text import safe_line


class XmlReader:
    """Calls `start`, `data` and `end` as it reads. They may raise ValueError to refuse the file.

    This uses defusedxml's parser directly. Its `iterparse` gives no line numbers, and holds all of
    an element's text in memory, though a test's output can be gigabytes.
    """

    format_name = "XML"

    def __init__(self) -> None:
        self._parser = DefusedXMLParser(target=self)
        self._expat = self._parser.parser

    def read(self, chunks: Iterable[bytes], name: str) -> None:
        """Raises BadFileError about the file `name`."""
        try:
            for chunk in chunks:
                self._parser.feed(chunk)
            self._parser.close()
        except EntitiesForbidden:
            problem = "it declares an entity, which could expand without end"
        except KeyError as error:
            problem = f"the attribute {error} is missing"
        except (ParseError, ValueError, LookupError) as error:  # LookupError: an unknown encoding
            problem = safe_line(str(error))
        else:
            return
        message = f"this is not {self.format_name}: {problem}; check what wrote it"
        raise refusal(name, message, self.line)

    @property
    def line(self) -> int:
        """The line that is being read."""
        return int(self._expat.CurrentLineNumber)

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        """An element starts."""

    def data(self, text: str) -> None:
        """Some text, which may be only a part of an element's."""

    def end(self, tag: str) -> None:
        """An element ends."""


def local_name(tag: str) -> str:
    """A tag without its `{namespace}`."""
    return tag.rpartition("}")[2]
