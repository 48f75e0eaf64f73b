"""A job's `docker` settings and GPUs, in the engine's words and in the docker command's."""

from pathlib import Path
from typing import Any, NamedTuple

from ci_matrix.machines.gpus.access import Access
from ci_matrix.matrix.job import DockerOptions

DEFAULT_SHM = 2 * 2**30  # Docker's 64 MB is too little for data loaders; it is only a ceiling
IDLE = "while :; do sleep 86400 & wait; done"  # as process 1, `wait` also reaps orphans


class Options(NamedTuple):
    asked: DockerOptions
    gpus: Access
    root: Path

    def host_config(self) -> dict[str, Any]:
        asked = self.asked
        config = {
            "Memory": asked.memory,
            "MemorySwap": asked.memory,
            "NanoCpus": int((asked.cpus or 0) * 1e9),
            "ShmSize": self._shm(),
            "NetworkMode": asked.network,
            "IpcMode": asked.ipc,
            "CapAdd": list(asked.cap_add),
            "SecurityOpt": [self._security(option) for option in self._security_options()],
            "Binds": self._volumes(),
            "Devices": [_device(text) for text in (*asked.devices, *self.gpus.nodes)],
            "GroupAdd": list(self.gpus.groups),
            "DeviceRequests": self.gpus.requests(),
        }
        return {key: value for key, value in config.items() if value}

    def flags(self) -> list[str]:
        asked = self.asked
        flags: dict[str, Any] = {
            "memory": [asked.memory],
            "memory-swap": [asked.memory],
            "cpus": [asked.cpus],
            "shm-size": [self._shm()],
            "network": [asked.network],
            "ipc": [asked.ipc],
            "user": [asked.user],
            "cap-add": asked.cap_add,
            "security-opt": self._security_options(),
            "volume": self._volumes(),
            "device": (*asked.devices, *self.gpus.nodes, *self.gpus.cdi),
            "group-add": self.gpus.groups,
            "gpus": [f'"device={",".join(self.gpus.nvidia)}"'] if self.gpus.nvidia else [],
        }
        return [f"--{flag}={value}" for flag in flags for value in flags[flag] if value]

    def _shm(self) -> int | None:
        return self.asked.shm or (None if self.asked.ipc == "host" else DEFAULT_SHM)

    def _security_options(self) -> tuple[str, ...]:
        return (*self.asked.security_opt, *self.gpus.security)

    def _security(self, option: str) -> str:
        """The engine wants a seccomp profile's text, where the docker command takes its file."""
        kind, _, profile = option.partition("=")
        if kind == "seccomp" and profile not in ("unconfined", "builtin"):
            return f"seccomp={(self.root / profile).read_text()}"
        return option

    def _volumes(self) -> list[str]:
        def absolute(volume: str) -> str:
            source, colon, rest = volume.partition(":")
            if source.startswith((".", "~")):
                source = str((self.root / Path(source).expanduser()).resolve())
            return source + colon + rest

        return [absolute(volume) for volume in self.asked.volumes]


def _device(text: str) -> dict[str, str]:
    source, *rest = text.split(":")
    target = rest.pop(0) if rest and rest[0].startswith("/") else source
    return {"PathOnHost": source, "PathInContainer": target, "CgroupPermissions": (*rest, "rwm")[0]}
