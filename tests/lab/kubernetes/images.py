"""Images, made on the spot. They are nearly empty: Python, torch and /usr are bound into every container."""

import hashlib
import io
import json
import platform
import sys
import tarfile
from pathlib import Path

from ..mounts import ROOT
from .tools import CONDA_BIN, DEBIAN

PAUSE, TRAINING, CONTROLLER = "localhost/pause:1", "registry.example.com/training:1", "registry.example.com/preflight:1"
_VENV = Path(sys.prefix).resolve()
_VENV_INSIDE = "/opt/lab-venv"  # the clone may lie below /tmp, which a test pod covers with its own
_IN_PLACE = ["/usr", "/etc/alternatives", sys.base_prefix, str(ROOT), str(_VENV), str(CONDA_BIN)]
BOUND = {**{path: path for path in _IN_PLACE}, _VENV_INSIDE: str(_VENV)}  # each source, by its place in a container


def write_images(folder):
    """Returns their archives."""
    files = dict.fromkeys(("tmp", "var", "var/tmp", "root", "etc"))
    files |= {"etc/passwd": b"root:x:0:0::/root:/bin/sh\n", "etc/ld.so.cache": Path("/etc/ld.so.cache").read_bytes()}
    system = _tar(files, {name: f"usr/{name}" for name in ("bin", "sbin", "lib", "lib64")})
    path = f"PATH={_VENV_INSIDE}/bin:/usr/sbin:/usr/bin"
    with_ansible = [f"{path}:{CONDA_BIN}", f"ANSIBLE_COLLECTIONS_PATH={ROOT}/collections", "LANG=C.UTF-8"]
    images = {
        PAUSE: (_tar({"pause": (DEBIAN / "bin/catatonit").read_bytes()}), {"Entrypoint": ["/pause", "-P"]}),
        TRAINING: (system, {"Env": [path], "Cmd": ["sh"]}),
        CONTROLLER: (system, {"Env": with_ansible, "Cmd": ["sh"]}),
    }
    archives = [folder / f"image-{number}.tar" for number in range(len(images))]
    for archive, (name, (layer, config)) in zip(archives, images.items()):
        archive.write_bytes(_image(name, layer, config))
    return archives


def _image(name, layer, config):
    about = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
    texts = {"config.json": json.dumps(about).encode(), "manifest.json": json.dumps(manifest).encode()}
    return _tar({"layer.tar": layer, **texts})


def _tar(files, links=None):
    """A file whose content is None is a folder."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.type = tarfile.DIRTYPE if content is None else tarfile.REGTYPE
            entry.mode, entry.size = 0o1777 if name.endswith("tmp") else 0o755, len(content or b"")
            archive.addfile(entry, io.BytesIO(content or b""))
        for name, target in (links or {}).items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()
