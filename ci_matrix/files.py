"""Reading text as people save it, and writing it so that nothing is lost."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase, BufferedRandom, BufferedReader
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

import webencodings

from ci_matrix.errors import BadFileError, Location, Problem

_PACKAGE = Path(__file__).parent
# Inside the package in a wheel, and beside it in a checkout.
TEMPLATES = next(p for p in (_PACKAGE / "templates", _PACKAGE.parent / "templates") if p.is_dir())
STATE_FOLDER = ".ci-matrix"
DOWNLOADS = "remote"  # in the state folder: what was fetched from providers
MAX_FILE_BYTES = 4 * 2**20
_GZIP_MAGIC = b"\x1f\x8b\x08"


class TextFile(NamedTuple):
    """Text with its line ends untouched, and what is needed to save the same bytes again."""

    text: str
    encoding: str = "utf-8"
    mark: bytes = b""  # the byte-order mark, if the file had one

    def to_bytes(self) -> bytes:
        return self.mark + self.text.encode(self.encoding, "surrogateescape")


def refusal(name: str, message: str, line: int = 1) -> BadFileError:
    """The error to raise for a file with one problem."""
    return BadFileError([Problem(Location(name, line), message)])


def decode_text(data: bytes, errors: str = "replace") -> str:
    """Bytes as text: UTF-8, unless a byte-order mark says UTF-16. The mark is dropped."""
    return webencodings.decode(data, "utf-8", errors)[0]


def decode(data: bytes, name: str, lenient: bool = False) -> TextFile:
    """A file that people edit, decoded so that it can be saved again unchanged.

    If `lenient`, bytes that are not UTF-8 become lone surrogates, for the caller to deal with.
    """
    errors = "surrogateescape" if lenient else "strict"
    if len(data) > MAX_FILE_BYTES:
        raise refusal(name, f"this file is over {MAX_FILE_BYTES // 2**20} MB; split it")
    try:
        text, encoding = webencodings.decode(data, "utf-8", errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise refusal(name, "this is not UTF-8 text; save the file as UTF-8", line) from None
    if "\0" in text:
        raise refusal(name, "this is not UTF-8 text; save the file as UTF-8")
    codec = encoding.codec_info.name
    mark = data.removesuffix(text.encode(codec, errors))
    return TextFile(text, codec, mark)


@contextmanager
def open_decompressed(
    source: Path | BufferedReader | BufferedRandom, name: str, noun: str = "file"
) -> Iterator[BufferedIOBase]:
    """Read a file or an open stream, through gzip if its first bytes say that it is gzipped.

    A failure to open or read it, inside the `with` block too, is a BadFileError about `name`.
    """
    import gzip  # here, because the commands that must start fast never need it
    import zlib

    try:
        with ExitStack() as stack:
            if isinstance(source, Path):
                source = stack.enter_context(source.open("rb"))
            if source.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC):
                yield gzip.GzipFile(fileobj=source)
            else:
                yield source
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise refusal(
            name, f"this gzipped {noun} is damaged or cut short; fetch it again"
        ) from None
    except OSError as error:
        raise refusal(name, f"cannot read this {noun}: {error.strerror}; check the path") from None


class Files(Protocol):
    """A project's files, by their paths from its root."""

    def exists(self, name: str) -> bool: ...

    def read(self, name: str, lenient: bool = False) -> TextFile:
        """As `decode`. Raises BadFileError."""


class Folder:
    """Files on disk. No link leads out of the root, which may hold a stranger's pull request."""

    def __init__(self, root: Path, trusted: str = "") -> None:
        self._root = root
        self._trusted = trusted  # one that the user named, and that may be anywhere

    def path(self, name: str) -> Path:
        path = Path(os.path.realpath(self._root / name))
        if name != self._trusted and not path.is_relative_to(self._root):
            raise refusal(name, "this path links outside the project; copy the file in")
        return path

    def exists(self, name: str) -> bool:
        return os.path.lexists(self._root / name)

    def read(self, name: str, lenient: bool = False) -> TextFile:
        try:
            with self.path(name).open("rb") as file:
                return decode(file.read(MAX_FILE_BYTES + 1), name, lenient)
        except OSError as error:
            raise refusal(name, f"cannot read this file: {error.strerror}") from None


@contextmanager
def atomic_writer(path: Path, sync: bool = True) -> Iterator[BinaryIO]:
    """A stream that replaces a file when the `with` block ends, and only if it ends normally.

    The file keeps its mode and any link that points to it. With `sync`, the new content is on
    the disk before it replaces the old, so that a power cut cannot leave an empty file.
    """
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes, sync: bool = True) -> None:
    """As `atomic_writer`, for content that is already in memory."""
    with atomic_writer(path, sync) as file:
        file.write(data)


def state_folder(root: Path) -> Path:
    """The project's `.ci-matrix/`, made on first use. It ignores itself in git."""
    folder = root / STATE_FOLDER
    ignore = folder / ".gitignore"
    if not ignore.exists():
        write_atomically(ignore, b"*\n")
    return folder
