"""Who a container's steps run as. Whoever it is gets a name and a home to write in."""

from typing import NamedTuple

from ci_matrix.errors import MachineError
from ci_matrix.machines.docker.container import Container
from ci_matrix.machines.sandbox import CONTROL
from ci_matrix.workspace import tars
from ci_matrix.workspace.tars import Member

SPARE_HOME = f"/{CONTROL}/home"


class Account(NamedTuple):
    owner: tuple[int, int]  # user id and group id
    home: str
    files: tuple[Member, ...] = ()  # to replace the image's, and to belong to root


def account(container: Container, user: str, image_home: str) -> Account:
    if user in ("", "0", "root", "0:0", "root:root"):
        return Account((0, 0), image_home or "/root")
    name, _, group = user.partition(":")
    passwd, groups = _text(container, "/etc/passwd"), _text(container, "/etc/group")
    entry = _entry(passwd, name, 7)
    uid = _number(entry, name, "user")
    gid = (
        _number(_entry(groups, group, 4), group, "group")
        if group
        else int(entry[3] if entry else 0)
    )
    home = image_home or (entry[5] if entry else "")
    if not (home and _owner(container, home) == uid):
        home = SPARE_HOME
    files = []
    if not entry:
        files.append(_extended("etc/passwd", passwd, f"ci{uid}:x:{uid}:{gid}::{home}:/bin/sh"))
    if not _entry(groups, str(gid), 4):
        files.append(_extended("etc/group", groups, f"ci{gid}:x:{gid}:"))
    return Account((uid, gid), home, tuple(files))


def _text(container: Container, path: str) -> bytes:
    return b"".join(chunk for member in container.get(path) for chunk in member.content)


def _entry(table: bytes, key: str, width: int) -> list[str] | None:
    rows = (line.split(":") for line in table.decode(errors="replace").splitlines())
    return next((row for row in rows if len(row) == width and key in (row[0], row[2])), None)


def _number(entry: list[str] | None, key: str, what: str) -> int:
    if not (entry or key.isdecimal()):
        raise MachineError(f"the image has no {what} {key}; add it, or give `docker.user` a number")
    return int(entry[2] if entry else key)


def _owner(container: Container, path: str) -> int | None:
    return next((member.info.uid for member in container.get(path)), None)


def _extended(name: str, table: bytes, line: str) -> Member:
    return tars.file(name, b"\n".join([*table.splitlines(), line.encode(), b""]))
