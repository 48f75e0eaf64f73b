"""What goes wrong with a service, in words that are safe to print."""

from ci_matrix.errors import MachineError


class ServiceError(MachineError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(printable(message, 1000))
        self.status = status  # of the HTTP answer that refused us, if one did


class NoRunError(MachineError):
    """The provider has run nothing of ours for a commit."""


def printable(text: str, most: int = 200) -> str:
    """A stranger's text as one short line, with no terminal codes and no runner commands."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[:most]).split())
    return line.replace("##[", "## [")
