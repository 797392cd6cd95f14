"""The demo's story. It checks each thing that it claims."""

import contextlib
import json
import os
import shlex
import shutil
import sys
from pathlib import Path

from helmhold.model.base import Json
from helmhold.sandbox.cluster import Sandbox
from helmhold.sandbox.narrator import Narrator

_UIDS = "kubectl -n shop get pvc/orders-data secret/orders-password service/orders -o jsonpath={..uid}"


_PASSWORD = "kubectl -n shop get secret/orders-password -o jsonpath={.data.password}"
_ROW = "order 1042, two chairs"


class Story:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._tell = Narrator(sandbox)
        self._uids = self._password = ""

    def play(self) -> None:
        shutil.copytree(Path(__file__).parent / "demo", self._sandbox.folder, dirs_exist_ok=True)
        self._tell.quietly("kubectl apply -f cluster.yaml")
        self._start()
        self._uninstall_by_accident()
        self._retarget()
        self._failed_upgrade()
        self._undo()
        self._tell.chapter("That is the story. Nothing went until a person approved it, and even that was undone.")

    def stay(self) -> None:
        path = os.pathsep.join((str(self._sandbox.binaries.folder), str(Path(sys.executable).parent)))
        settings = {"KUBECONFIG": str(self._sandbox.kubeconfig)} | self._tell.env
        self._tell.chapter("The cluster stays up until Ctrl-C, and alerts appear here. In another terminal:")
        print(f'export PATH={shlex.quote(path)}:"$PATH"')
        print("export", *(f"{name}={shlex.quote(value)}" for name, value in settings.items()))
        print("helm uninstall orders -n shop", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            self._tell.follow_helmhold()

    def _start(self) -> None:
        tell = self._tell
        tell.chapter("1. Start helmhold, and install a database")
        tell.start_helmhold()
        tell.run("helmhold doctor --wait 30")
        tell.run("helm install orders ./chart -n shop")
        self._table().write_text(_ROW)
        tell.note(f"The claim is bound to a real folder, and the demo writes a row to it: {_ROW}")
        self._password = tell.quietly(_PASSWORD)
        self._uids = tell.quietly(_UIDS)

    def _uninstall_by_accident(self) -> None:
        tell = self._tell
        tell.chapter("2. Somebody uninstalls it by accident")
        tell.run("helm uninstall orders -n shop", fails=True)
        hold = tell.hold("uninstall")
        tell.run("kubectl get holds")
        tell.run(f"helmhold reject {hold} --reason 'wrong terminal'")
        self._nothing_was_lost()
        tell.run("helm upgrade orders ./chart -n shop")

    def _retarget(self) -> None:
        tell = self._tell
        tell.chapter("3. A one-line change would make Flux uninstall and reinstall it")
        tell.note("No Flux controller runs here. The demo stands in for it, and writes the HelmRelease's status.")
        tell.write("release.json", _helm_release())
        tell.write("moved.json", _helm_release(targetNamespace="store"))
        tell.quietly("kubectl apply -f release.json")
        history = [{"name": "orders", "namespace": "shop", "version": 2, "chartName": "orders-db"}]
        status = shlex.quote(json.dumps({"status": {"storageNamespace": "shop", "history": history}}))
        tell.quietly(f"kubectl -n shop patch hr orders --subresource=status --type=merge -p {status}")
        tell.note("moved.json adds `targetNamespace: store`. A server-side dry run warns, and changes nothing.")
        tell.run("kubectl apply --dry-run=server -f moved.json")
        suspended = "kubectl -n shop get hr orders -o jsonpath={.spec.suspend}"
        tell.expect(tell.quietly(suspended) == "", "the dry run to change nothing")
        tell.run("kubectl apply -f moved.json")
        tell.expect(tell.run(suspended) == "true", "the change to be stored suspended")
        tell.hold("release-namespace-changed")
        tell.note("Reverting the change lifts the pause.")
        tell.run("kubectl apply -f release.json")
        tell.await_field("hr/orders", ".spec.suspend", "")
        tell.run("helmhold holds --all")

    def _failed_upgrade(self) -> None:
        tell = self._tell
        tell.chapter("4. An upgrade fails, and a controller reacts by uninstalling")
        chart = self._sandbox.folder / "chart" / "Chart.yaml"
        chart.write_text(chart.read_text().replace("1.0.0", "2.0.0"))
        tell.run("helm upgrade orders ./chart -n shop --set port=99999", fails=True)
        tell.alert("upgrade-failed")
        tell.note("The demo stands in for the controller again, and runs the uninstall that it would run.")
        tell.run("helm uninstall orders -n shop", fails=True)
        hold = tell.hold("uninstall-on-failure")
        self._nothing_was_lost()
        tell.chapter("5. This time on-call approves, which is a mistake")
        tell.run(f"helmhold approve {hold} --yes")
        tell.run("helm uninstall orders -n shop")
        tell.alert("(done)")

    def _undo(self) -> None:
        tell = self._tell
        tell.chapter("6. The claim is gone, but its volume was kept, and undo brings the database back")
        tell.run("kubectl -n shop get pvc,secrets")
        tell.run("helmhold volumes")
        tell.run("helmhold undo orders -n shop --yes")
        tell.run("helm upgrade orders ./chart -n shop")
        row = self._table().read_text()
        tell.expect(row == _ROW and tell.quietly(_PASSWORD) == self._password, "the row and the password to be back")
        tell.note(f"Checked: the generated password is the same, and the claim's volume has the row: {row}")

    def _table(self) -> Path:
        return self._sandbox.volume_folder("shop", "orders-data") / "orders"

    def _nothing_was_lost(self) -> None:
        tell = self._tell
        tell.expect(tell.quietly(_UIDS) == self._uids, "every object to keep its UID")
        tell.expect("delete-hook" not in tell.quietly("kubectl -n shop get configmaps"), "no delete hook to run")
        tell.expect(self._table().read_text() == _ROW, "the row to be on the volume")
        tell.note("Checked: the row is on the volume, every object has its UID, and the delete hook did not run.")


def _helm_release(**changes: str) -> Json:
    chart = {"spec": {"chart": "orders-db", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}
    return {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": "orders", "namespace": "shop"},
        "spec": {"interval": "10m", "releaseName": "orders", "chart": chart, **changes},
    }
