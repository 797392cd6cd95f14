"""Finds the controllers' programs and CRDs in the folder that HELMHOLD_CONTROLLERS names.

flux-helm-controller, flux-kustomize-controller, flux-source-controller, crds/flux/
k3s-helm-controller, klipper-helm-entry, crds/k3s/
fleet-agent, crds/fleet/
sveltos-addon-controller, crds/sveltos/ (those of addon-controller and of libsveltos)
"""

import os
from pathlib import Path

import pytest

VARIABLE = "HELMHOLD_CONTROLLERS"


def find(name):
    """The path of a file or folder in there. Skips the test if it is missing."""
    folder = os.environ.get(VARIABLE)
    if not folder:
        pytest.skip(f"{VARIABLE} does not name a folder with the real controllers")
    path = Path(folder).resolve() / name
    if not path.exists():
        pytest.skip(f"{VARIABLE} ({folder}) has no {name}")
    return path
