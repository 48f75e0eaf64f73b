"""How a run is to go about its jobs."""

from pathlib import Path

from msgspec import Struct

from ci_matrix.machines.sandbox import Terminal


class Lending(Struct, frozen=True, kw_only=True):
    """What builds and steps borrow from this machine. Neither changes an image's tag."""

    network: str = ""
    ca_bundle: Path | None = None
    to_steps: bool = False  # the bundle was named for us, so steps in containers trust it too


class Settings(Struct, frozen=True, kw_only=True):
    host: bool = False
    parallel: int | None = None  # None: as the machine allows
    fail_fast: bool = False
    cached: bool = False  # reuse jobs that were asked for too, not only their needs
    pull: bool = False
    lending: Lending = Lending()
    shell_on_failure: Terminal | None = None
    ci_cache: Path | None = None  # given only in CI: the folder that the provider saves
