"""Which GPUs a machine has. One script asks, on this machine or in a container on the engine's."""

import os
import re
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ci_matrix.errors import MachineError
from ci_matrix.machines.gpus.access import KFD, VISIBLE, Access, Device, Route, access
from ci_matrix.machines.host.sandbox import find_sh
from ci_matrix.machines.sandbox import UnfitError
from ci_matrix.matrix.job import DockerOptions, Gpu

if TYPE_CHECKING:
    from ci_matrix.machines.docker.connection import Engine

_SCRIPTS = {
    Gpu.CUDA: "nvidia-smi --query-gpu=index,uuid --format=csv,noheader",
    Gpu.ROCM: f"""
        test -c {KFD} || exit
        for node in /dev/dri/renderD*; do
          vendor=$(cat "/sys/class/drm/${{node##*/}}/device/vendor" 2>/dev/null)
          test -c "$node" && test "${{vendor:-0x1002}}" = 0x1002 &&
            echo "$node" $(stat -c %g {KFD} "$node")
        done""",
}
_DRIVER_NODES = {Gpu.CUDA: ("/dev/nvidiactl", "/dev/dxg", "/dev/nvmap"), Gpu.ROCM: (KFD,)}
_REFUSALS = re.compile("device|nvidia|cdi", re.IGNORECASE)


class NoGpuError(UnfitError):
    pass


def on_host(kind: Gpu) -> list[Device]:
    done = subprocess.run([find_sh(), "-c", _SCRIPTS[kind]], capture_output=True, text=True)
    route = Route.REQUEST if kind is Gpu.CUDA else Route.NODES
    if devices := _parse(done.stdout, route):
        return devices
    raise NoGpuError(f"this machine has no {kind} GPU")


def on_engine(
    kind: Gpu, engine: "Engine", image: Callable[[], str], labels: Mapping[str, str]
) -> list[Device]:
    """`image` is called only if there is a chance, since it may mean a long pull."""
    from ci_matrix.machines.docker.container import Container
    from ci_matrix.machines.docker.options import Options

    if engine.is_local and not any(Path(node).exists() for node in _DRIVER_NODES[kind]):
        raise NoGpuError(f"this machine has no {kind} GPU")
    image_id, refusal = image(), ""
    for route, everything in _routes(kind, engine).items():
        probe = Container(engine, "gpu-probe", labels)
        try:
            probe.create(image_id, Options(DockerOptions(), everything, Path()).host_config(), "0")
            probe.start()
            if devices := _parse(probe.ask(_SCRIPTS[kind]), route):
                return devices
        except MachineError as error:
            if not _REFUSALS.search(str(error)):
                raise
            refusal = f" ({str(error).partition(': ')[2]})"
        finally:
            probe.remove()
    raise NoGpuError(f"the engine has no {kind} GPU to give{refusal}")


def _routes(kind: Gpu, engine: "Engine") -> dict[Route, Access]:
    selinux = engine.has_security("selinux")
    if kind is Gpu.ROCM:
        return {Route.NODES: access([Device("all", "/dev/dri", Route.NODES)], selinux)}
    routes = [Route.PODMAN_CDI] if engine.is_podman else [Route.REQUEST]
    routes += [Route.CDI] if engine.info.get("CDISpecDirs") else []
    return {route: access([Device("all", "", route)], selinux) for route in routes}


def _parse(text: str, route: Route) -> list[Device]:
    if route is not Route.NODES:
        found = re.findall(r"^(\d+), *(GPU-\S+)", text, re.MULTILINE)
        return [Device(index, uuid, route) for index, uuid in found]
    nodes = re.findall(r"^(/dev/dri/renderD\d+)([ \d]*)$", text, re.MULTILINE)
    return [
        Device(str(index), node, route, tuple(groups.split()))
        for index, (node, groups) in enumerate(nodes)
    ]


def visible(kind: Gpu, devices: list[Device]) -> list[Device]:
    """As in the vendors' runtimes, the list ends at the first entry that names no device."""
    listed = os.environ.get(VISIBLE[kind])
    if listed is None:
        return devices
    chosen: list[Device] = []
    for word in map(str.strip, listed.split(",")):
        named = [d for d in devices if word == d.index or (word[4:] and d.id.startswith(word))]
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    if not chosen:
        raise NoGpuError(f"{VISIBLE[kind]}={listed} hides every {kind} GPU")
    return chosen
