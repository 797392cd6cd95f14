"""Generated charts and values, evaluated here and by `helm template --include-crds`.

HELMHOLD_SUBCHART_CASES sets how many for each Helm.
"""

import json
import os
import random
import re
import subprocess

import pytest

from helmhold.charts.contents import crd_names
from helmhold.charts.subcharts import evaluate_subcharts
from helmhold.charts.values import overlaid
from helmhold.check.inputs.chart_files import load_chart
from tests.support import objects
from tests.support.subcharts import archive, chart, write

CASES = int(os.environ.get("HELMHOLD_SUBCHART_CASES", "30"))
SETTINGS = [True, True, True, False, False, False, "false", 0, None]
TAGS = ["front", "back"]
IN_RANGE = ["1.2.3", "*", "^1.0", "~1.2.0", "1.x.x", ">=1.0.0 <2.0.0", "1 - 2", "0.1.0 || >1.2.2"]
OUT_OF_RANGE = ["2.x", "<=1.1", ""]


def at(path, value):
    for key in reversed(path.split(".")):
        value = {key: value}
    return value


def some_values(rng, paths, share):
    values = {}
    for path in paths:
        if rng.random() < share:
            values = overlaid(values, at(path, rng.choice(SETTINGS)))
    return values


def generate(rng, name, depth, tidy=False):
    """A chart's files, and the paths in its values that could matter.

    Below a chart that is used twice, all is `tidy`: declared, and in range. Helm shares anything else
    between the two uses, and renders it under only one of their names.
    """
    paths = ["enabled", "global.on", "global.parts.on", *(f"tags.{tag}" for tag in TAGS)]
    dependencies, vendored = [], {}
    for number in range(rng.randint(*[(2, 3), (0, 2), (0, 1), (0, 0)][depth])):
        sub = f"{name}{number}"
        aliases = rng.choice([[""], [""], [""], [f"{sub}x"], ["", f"{sub}x"], [f"{sub}x", f"{sub}y"], [""] * tidy])
        files, inner = generate(rng, sub, depth + 1, tidy or len(aliases) > 1)
        packed = {f"{sub}-1.2.3.tgz": archive(files, f"{sub}/")}
        vendored |= packed if rng.random() < 0.3 else {f"{sub}/{path}": data for path, data in files.items()}
        for alias in aliases:
            key = alias or sub
            choices = [f"{key}.enabled"] * 3 + [f"{sub}.enabled", f"use{key}", "global.on", "global.parts.on"]
            conditions = rng.sample(choices, rng.choice([0, 1, 1, 1, 2]))
            version = rng.choice(IN_RANGE if tidy else IN_RANGE + OUT_OF_RANGE)
            entry = {"name": sub, "version": version, "tags": rng.sample(TAGS, rng.choice([0, 0, 1, 2]))}
            entry |= {"condition": rng.choice([",", ",", ", "]).join(conditions)} | ({"alias": alias} if alias else {})
            dependencies.append(entry)
            paths += [*conditions, *(f"{key}.{path}" for path in inner)]
    paths = list(dict.fromkeys(paths))
    files = chart(
        name,
        "1.2.3",
        dependencies=dependencies or rng.choice([None, []]),
        values=some_values(rng, paths, 0.15),
        templates=[objects.config("marker")],
        crds=[objects.crd(f"{name}.example.com")] if rng.random() < 0.5 else [],
    )
    return files | {f"charts/{path}": data for path, data in vendored.items()}, paths


def label(path, helm):
    """Helm 3's comments can give a parent its real name in place of its alias."""
    return (*(name.rstrip("xy") if helm == 3 else name for name in path[:-1]), path[-1])


@pytest.mark.parametrize("helm", [3, 4])
@pytest.mark.parametrize("seed", range(CASES))
def test_the_same_subcharts_and_crds_as_helm(binaries, tmp_path, helm, seed):
    rng = random.Random(f"{helm} {seed}")
    files, paths = generate(rng, "c", 0)
    folder, values = write(files, tmp_path / "c"), some_values(rng, paths, 0.25)
    command = [binaries.helm(helm), "template", "r", folder, "--include-crds", "-f", "-"]
    env = {"HOME": str(tmp_path), "KUBECONFIG": os.devnull}
    result = subprocess.run(command, input=json.dumps(values), env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr

    top = load_chart(folder)
    enabled = [each for each in evaluate_subcharts(top, values, helm).values() if each.enabled is True]
    rendered = re.findall(r"^# Source: c/(.+)/templates/marker.yaml", result.stdout, re.MULTILINE)
    assert {label(each.path, helm) for each in enabled} == {label(path.split("/")[1::2], helm) for path in rendered}
    crds = {name for each in (top, *(each.chart for each in enabled)) for name in crd_names(each)}
    assert crds == set(re.findall(r"name: (widgets\.\S+)", result.stdout))
