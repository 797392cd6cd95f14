"""Reads a chart folder, under another name or version if the test asks for one."""

import gzip
import io
import tarfile
from pathlib import Path

import yaml

# A claim, a Secret and a Service, each named after the release.
CHART = Path(__file__).with_name("chart")
# The API server rejects this Service, so an install or upgrade fails after its record is written.
BROKEN = {"port": 99999}


def chart_files(folder, **metadata):
    """The chart as {relative path: bytes}. Keyword arguments replace fields of Chart.yaml."""
    files = {str(p.relative_to(folder)): p.read_bytes() for p in sorted(folder.rglob("*")) if p.is_file()}
    files["Chart.yaml"] = yaml.safe_dump(yaml.safe_load(files["Chart.yaml"]) | metadata).encode()
    return files


def package(folder, **metadata):
    """The chart's Chart.yaml and its archive, as `helm package` would lay it out."""
    files = chart_files(folder, **metadata)
    chart = yaml.safe_load(files["Chart.yaml"])
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(f"{chart['name']}/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    # With no timestamp, the same chart has the same digest and does not look like a new artifact.
    return chart, gzip.compress(buffer.getvalue(), mtime=0)
