"""A fully resolved job: no template, selector or default is left in it."""

from collections.abc import Mapping
from enum import StrEnum

from msgspec import Struct

from ci_matrix.errors import Location

DEFAULT_SHELL = "bash -eo pipefail"
UNTRANSLATED = "Not translated"  # the step with which `import` fails what it could not carry over


class Gpu(StrEnum):
    NONE = "none"
    CUDA = "cuda"
    ROCM = "rocm"


class Step(Struct, frozen=True, kw_only=True, omit_defaults=True):
    run: str
    name: str = ""
    env: Mapping[str, str] = {}
    cwd: str = ""
    timeout: float | None = None  # seconds
    always: bool = False

    @property
    def title(self) -> str:
        return self.name or self.run.strip().partition("\n")[0]


class ImageBuild(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An image to build. Paths are relative to the root."""

    dockerfile: str
    context: str
    args: Mapping[str, str] = {}
    repository: str = ""


class DockerOptions(Struct, frozen=True, kw_only=True, omit_defaults=True):
    memory: int | None = None  # bytes
    cpus: float | None = None
    shm: int | None = None  # bytes
    network: str = ""
    user: str = ""
    cap_add: tuple[str, ...] = ()
    security_opt: tuple[str, ...] = ()
    devices: tuple[str, ...] = ()
    volumes: tuple[str, ...] = ()
    ipc: str = ""


class Checkout(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How CI fetches the sources. A depth of 0 is the whole history."""

    depth: int = 1
    submodules: bool = False
    lfs: bool = False


class Need(Struct, frozen=True):
    """One item of `needs`, and the jobs that it names.

    A job key or name is `hard`: all of its jobs must run. A glob needs only one of them.
    """

    text: str
    jobs: tuple[str, ...]
    hard: bool


class Job(Struct, frozen=True, kw_only=True):
    name: str
    config: str
    matrix: str
    key: str
    axes: Mapping[str, str]  # the config's, then the job's own
    own_axes: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    needs: tuple[Need, ...] = ()
    after: tuple[str, ...] = ()  # job names
    after_base: tuple[str, ...] = ()  # hand-written jobs in a provider's `base` file
    image: str | ImageBuild | None = None  # None: no container
    env: Mapping[str, str] = {}
    secrets: tuple[str, ...] = ()
    gpu: Gpu = Gpu.NONE
    gpus: int = 1
    runner: str = "default"
    timeout: float | None = None  # seconds, for each try
    retries: int = 0
    shell: str = DEFAULT_SHELL
    docker: DockerOptions = DockerOptions()
    checkout: Checkout = Checkout()
    artifacts: tuple[str, ...] = ()
    junit: tuple[str, ...] = ()
    coverage: tuple[str, ...] = ()
    cache: tuple[str, ...] = ()
    pipelines: tuple[str, ...] = ()  # those that its `pipelines` and their `when` both allow
    paths: tuple[str, ...] = ()
    unstable: bool = False
    at: Location
    origins: Mapping[str, Location] = {}  # where each setting was last set

    def origin(self, setting: str) -> Location:
        return self.origins.get(setting, self.at)

    @property
    def config_values(self) -> tuple[str, ...]:
        """What tells its config from the matrix's others, whose names may be the same."""
        return tuple(self.axes.values())[: len(self.axes) - len(self.own_axes)]

    @property
    def variables(self) -> dict[str, str]:
        """What a selection can go by."""
        return {**self.axes, "job": self.key, "matrix": self.matrix}
