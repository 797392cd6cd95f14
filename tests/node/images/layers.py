"""An image as a stack of cached layers, and the archive in which containerd takes it."""

import hashlib
import io
import json
import os
import shutil
import stat
import tarfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from tests.node.packages import CACHE, CACHE_LOCK, cached, fingerprint

_KEEP_UNUSED_SECONDS = 3 * 24 * 3600
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Layer:
    """A folder of the cache, whose name stands for all that went into it."""

    folder: Path

    @classmethod
    def of(cls, inputs, fill):
        """The layer for these inputs. Unless it is cached, `fill` is given an empty folder to put its files in."""

        def make(draft):
            (draft / "files").mkdir()
            (draft / "files").chmod(0o755)
            fill(draft / "files")

        folder = cached(f"layers/{fingerprint(inputs)}", make)
        folder.touch()
        return cls(folder)

    @property
    def files(self):
        """Its files, in the format of overlayfs."""
        return self.folder / "files"

    def packed(self):
        """Its tar file, which is named after its own SHA-256."""
        return next(cached(self.folder / "packed", self._pack).iterdir())

    def _pack(self, folder):
        with tarfile.open(folder / "tar", "w") as archive:
            for path in sorted(self.files.rglob("*")):
                name = path.relative_to(self.files)
                # overlayfs and the image format mark in different ways what a layer deletes.
                if stat.S_ISCHR(path.lstat().st_mode):
                    archive.addfile(tarfile.TarInfo(str(name.with_name(f".wh.{name.name}"))))
                    continue
                archive.add(path, name, recursive=False)
                if "trusted.overlay.opaque" in os.listxattr(path, follow_symlinks=False):
                    archive.addfile(tarfile.TarInfo(str(name / ".wh..wh..opq")))
        with (folder / "tar").open("rb") as packed:
            (folder / "tar").rename(folder / hashlib.file_digest(packed, "sha256").hexdigest())


@dataclass(frozen=True)
class Image:
    layers: tuple[Layer, ...]
    env: dict[str, str] = field(default_factory=dict)
    # The other fields of an OCI image's `config`, such as User and Cmd.
    config: dict[str, object] = field(default_factory=dict)

    def with_layers(self, *layers):
        return replace(self, layers=(*self.layers, *layers))

    def with_env(self, env):
        return replace(self, env=self.env | env)

    def with_config(self, **fields):
        return replace(self, config=self.config | fields)

    def save(self, stream, name):
        """Write what `docker save` would."""
        tars = [layer.packed() for layer in self.layers]
        config = {
            "os": "linux",
            "architecture": _ARCHITECTURES[os.uname().machine],
            "config": self.config | {"Env": [f"{key}={value}" for key, value in self.env.items()]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{tar.name}" for tar in tars]},
        }
        manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": [tar.name for tar in tars]}]
        with tarfile.open(fileobj=stream, mode="w|", bufsize=2**20, copybufsize=2**20) as archive:
            for tar in tars:
                archive.add(tar, tar.name)
            for file, document in (("config.json", config), ("manifest.json", manifest)):
                content = json.dumps(document).encode()
                member = tarfile.TarInfo(file)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def remove_unused():
    """Each change to the source leaves a few layers that nothing will ask for again."""
    cutoff = time.time() - _KEEP_UNUSED_SECONDS
    with CACHE_LOCK:
        for folder in CACHE.glob("layers/*"):
            if folder.stat().st_mtime < cutoff:
                # Under this name, a half-removed layer is not taken for a whole one.
                shutil.rmtree(folder.rename(folder.with_suffix(".unused")))
