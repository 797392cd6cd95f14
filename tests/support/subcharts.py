"""Charts with subcharts, as {path: bytes}."""

import io
import json
import tarfile

import yaml

from tests.support import objects


def chart(name="db", version="1.0.0", *, dependencies=None, values=None, templates=(), crds=(), subcharts=()):
    metadata = {"apiVersion": "v2", "name": name, "version": version}
    files = {"Chart.yaml": yaml.safe_dump(metadata | ({} if dependencies is None else {"dependencies": dependencies}))}
    files["values.yaml"] = json.dumps(values or {})
    files |= {f"templates/{each['metadata']['name']}.yaml": yaml.safe_dump(each) for each in templates}
    files |= {f"crds/{each['metadata']['name']}.yaml": yaml.safe_dump(each) for each in crds}
    found = {path: text.encode() for path, text in files.items()}
    for sub in subcharts:
        found |= {f"charts/{yaml.safe_load(sub['Chart.yaml'])['name']}/{path}": data for path, data in sub.items()}
    return found


def dependency(name, **fields):
    return {"name": name, "version": "*", "condition": f"{fields.get('alias', name)}.enabled", **fields}


def shop(group="example.com", version="1.0.0", default=True):
    """`operator` has a CRD and `store` has a claim. Each is switched by `<name>.enabled`."""
    operator = chart("operator", templates=[objects.config("operator")], crds=[objects.crd(group)])
    store = chart("store", templates=[objects.claim("store-data"), objects.service("store")])
    return chart(
        version=version,
        dependencies=[dependency("operator"), dependency("store")],
        values={"operator": {"enabled": default}},
        templates=[objects.config()],
        subcharts=[operator, store],
    )


def archive(files, top="db/"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as tar:
        for path, data in files.items():
            member = tarfile.TarInfo(top + path)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def write(files, folder):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder
