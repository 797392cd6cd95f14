"""Somebody else's admission webhook, which stalls or refuses the deletes of one namespace's claims."""

import base64
import contextlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from helmhold.adapters.certificates import issue_certificate
from helmhold.model.keys import ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.support import objects


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        if not request["dryRun"]:
            self.server.may_answer.wait(25)
        self.server.was_asked.set()
        response = {"uid": request["uid"], "allowed": self.server.allows, "status": {"message": "not today"}}
        body = json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def another_webhook(app, folder, allows):
    """It gives an event, and answers only while that is set."""
    certificate, pem = issue_certificate(["127.0.0.1"]), folder / "webhook.pem"
    pem.write_bytes(certificate.certificate_pem + certificate.key_pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.allows, server.may_answer, server.was_asked = allows, threading.Event(), threading.Event()
    server.may_answer.set()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["persistentvolumeclaims"], "operations": ["DELETE"]}
    webhook = {
        "name": "other.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "rules": [rule],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": app.namespace}},
        "clientConfig": {
            "url": f"https://127.0.0.1:{server.server_port}",
            "caBundle": base64.b64encode(certificate.certificate_pem).decode(),
        },
    }
    kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
    (registered,) = app.rig.apply(objects.obj(*kind, app.namespace, webhooks=[webhook]))

    def is_called():
        app.kubectl("delete", "pvc", "--all", "--dry-run=server", check=False)
        return server.was_asked.is_set()

    try:
        wait_for(is_called, "the other webhook to be called")
        yield server.may_answer
    finally:
        server.may_answer.set()
        app.rig.kube.delete(ObjectKey.of(registered))
        server.shutdown()
