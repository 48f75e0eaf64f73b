"""GPUs, and what a job must be given to use them. It is never privilege."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct

from ci_matrix.matrix.job import Gpu

KFD = "/dev/kfd"
VISIBLE = {Gpu.CUDA: "CUDA_VISIBLE_DEVICES", Gpu.ROCM: "HIP_VISIBLE_DEVICES"}


class Route(StrEnum):
    REQUEST = "a device request"
    CDI = "CDI"
    PODMAN_CDI = "Podman's CDI"
    NODES = "device nodes"


class Device(Struct, frozen=True):
    index: str
    id: str  # NVIDIA's UUID, or AMD's render node
    route: Route
    groups: tuple[str, ...] = ()


class Access(Struct, frozen=True, kw_only=True):
    nvidia: tuple[str, ...] = ()  # ids for a device request
    cdi: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # numbers, since the image may have no group of that name
    security: tuple[str, ...] = ()

    def requests(self) -> list[dict[str, Any]]:
        if self.cdi:
            return [{"Driver": "cdi", "DeviceIDs": list(self.cdi)}]
        if self.nvidia == ("all",):
            return [{"Count": -1, "Capabilities": [["gpu"]]}]
        return [{"DeviceIDs": list(self.nvidia), "Capabilities": [["gpu"]]}] if self.nvidia else []


def access(devices: Sequence[Device], selinux: bool = False, keep_groups: bool = False) -> Access:
    """`keep_groups` is for rootless Podman, where the machine's group ids mean nothing."""
    if not devices:
        return Access()
    security = ("label=disable",) if selinux else ()
    names = tuple(f"nvidia.com/gpu={device.index}" for device in devices)
    match devices[0].route:
        case Route.REQUEST:
            return Access(nvidia=tuple(device.index for device in devices), security=security)
        case Route.CDI:
            return Access(cdi=names, security=security)
        case Route.PODMAN_CDI:
            return Access(nodes=names, security=security)
        case Route.NODES:
            groups = sorted({group for device in devices for group in device.groups} - {"0"})
            return Access(
                nodes=(KFD, *(device.id for device in devices)),
                groups=("keep-groups",) if keep_groups else tuple(groups),
                security=security,
            )
