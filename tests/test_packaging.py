"""What people install is what the tests ran. `make requirements` mends the first two."""

import subprocess
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]


def uv(*args):
    return subprocess.run([find_uv_bin(), *args], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_lock_is_of_the_declared_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [*project["dependencies"], *(line for extra in project["optional-dependencies"].values() for line in extra)]
    packages = tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    (locked,) = (package["metadata"]["requires-dist"] for package in packages if package["name"] == "helmhold")
    assert {(each.name, each.specifier) for each in map(Requirement, lines)} == {
        (each["name"], Requirement(each["name"] + each.get("specifier", "")).specifier) for each in locked
    }


def test_requirements_txt_is_the_export_of_the_lock():
    exported = uv("export", "--frozen", "--no-dev", "--no-emit-project", "--no-hashes", "--no-header", "--color=never")
    assert (ROOT / "requirements.txt").read_text() == exported


def test_the_wheel_has_every_file_of_the_package(tmp_path):
    uv("build", "--wheel", "--quiet", "--out-dir", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        shipped = set(archive.namelist())
    source = ROOT / "shared"
    files = {str(path.relative_to(source)) for path in (source / "helmhold").rglob("*.*") if path.suffix != ".pyc"}
    assert files - shipped == set()
    assert {"helmhold/adapters/manifests/crd.yaml", "helmhold/sandbox/demo/chart/templates/all.yaml"} <= shipped
