"""Builds an image by following a Dockerfile, with a cached layer for each step.

It knows the instructions that helmhold's Dockerfile uses, and stops at any other.
"""

import hashlib
import json
import os
import shlex
import shutil
from pathlib import Path, PurePosixPath

from tests.node.commands import DIES_WITH_THE_TESTS, run
from tests.node.images.layers import Layer

_RUN_STEP = Path(__file__).with_name("run-step.sh")
# A step reaches the package index as the machine does. None of this ends up in a layer.
_NETWORK_FILES = ("/etc/resolv.conf", "/etc/hosts", "/etc/pip.conf", "/etc/ssl/certs/ca-certificates.crt")
_NETWORK_VARIABLES = ("PIP_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")


def build(dockerfile, context, bases):
    """Return the last stage's image. `bases` has an image for each name that a FROM gives."""
    stages, stage = dict(bases), None
    for instruction, argument in _instructions(dockerfile):
        if instruction == "FROM":
            base, _, name = argument.partition(" AS ")
            stage = name or "the last"
            stages[stage] = stages[base]
        else:
            stages[stage] = _follow(instruction, argument, stages[stage], context, stages)
    return stages[stage]


def _instructions(dockerfile):
    lines = (line.strip() for line in dockerfile.read_text().replace("\\\n", " ").splitlines())
    return [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]


def _follow(instruction, argument, image, context, stages):
    workdir = PurePosixPath(image.config.get("WorkingDir", "/"))
    match instruction, shlex.split(argument):
        case "RUN", _:
            return image.with_layers(_run(argument, image, workdir))
        case "COPY", [flag, source, target] if flag.startswith("--from=") and source == target:
            return image.with_layers(*_copy_from_stage(stages[flag.removeprefix("--from=")], source))
        case "COPY", [*sources, target] if not sources[0].startswith("--"):
            return image.with_layers(_copy(context, sources, workdir / target, into_folder=target.endswith("/")))
        case "ENV", pairs:
            expanded = (pair.replace("$PATH", image.env["PATH"]) for pair in pairs)
            return image.with_env(dict(pair.split("=", 1) for pair in expanded))
        case "WORKDIR", [folder]:
            return image.with_config(WorkingDir=str(workdir / folder))
        case "USER", [user]:
            return image.with_config(User=user)
        case "CMD", _:
            return image.with_config(Cmd=json.loads(argument))
    raise NotImplementedError(f"teach {__file__} to follow `{instruction} {argument}`")


def _run(command, image, workdir):
    def fill(files):
        network = {name: value for name, value in os.environ.items() if name.upper().startswith(_NETWORK_VARIABLES)}
        lent = [path for path in (*_NETWORK_FILES, *network.values()) if path.startswith("/") and os.path.exists(path)]  # noqa: PTH110
        variables = [f"{name}={value}" for name, value in (network | image.env).items()]
        step = {
            "PATH": os.environ["PATH"],
            "LOWER": ":".join(str(layer.files) for layer in reversed(image.layers)),
            "UPPER": str(files),
            "LENT": "\n".join(lent),
            "WORKDIR": str(workdir),
        }
        isolated = (*DIES_WITH_THE_TESTS, "unshare", "--mount", "--pid", "--kill-child")
        run(*isolated, "sh", _RUN_STEP, *variables, "/bin/sh", "-c", command, env=step, cwd=files.parent, timeout=None)

    return Layer.of(("RUN", command, image, _RUN_STEP.read_text()), fill)


def _copy(context, sources, target, into_folder):
    copies = {}
    for source in (context / name for name in sources):
        if source.is_dir():
            # The Dockerfile's ignore file leaves bytecode out.
            found = (path for path in sorted(source.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
            copies |= {target / path.relative_to(source): path for path in found}
        else:
            copies[target / source.name if into_folder else target] = source

    def fill(files):
        for inside, path in copies.items():
            copy = files / inside.relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)

    contents = [
        (name, path.stat().st_mode, hashlib.sha256(path.read_bytes()).digest()) for name, path in copies.items()
    ]
    return Layer.of(("COPY", contents), fill)


def _copy_from_stage(stage, folder):
    """Docker would make one layer. With one for each that the stage has, the dependencies' layer stays cached."""
    inside = folder.lstrip("/")

    def part_of(layer):
        def fill(files):
            run("cp", "--archive", "--link", "--parents", inside, files, cwd=layer.files)

        return Layer.of(("COPY --from", layer, inside), fill)

    return [part_of(layer) for layer in stage.layers if (layer.files / inside).exists()]
