"""The long-running process, `run` or `agent`: the gate's server, with a pipeline behind it."""

import threading
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from flask import Flask, Response, request

from helmhold.adapters.certificates import Certificate, issue_certificate
from helmhold.adapters.registration import GateAddress, register
from helmhold.model.errors import BadInput
from helmhold.model.snapshot import path_segment
from helmhold.server.admission import answer_admission
from helmhold.server.tls import listen, serve
from helmhold.settings import Settings
from helmhold.wiring import parts
from helmhold.wiring.pipeline import Pipeline


def run_process(settings: Settings, pipeline: type[Pipeline], say: Callable[[str], None]) -> None:
    """Everything that can be wrong is found before the first webhook is registered."""
    if not settings.gate_url:
        raise BadInput("give --gate-url https://HOST:PORT, the address at which the API server reaches this process")
    host, port = _host_and_port(settings.gate_url, "--gate-url")
    site = parts.site(settings)
    site.kube.request("GET", "/version")
    destination = pipeline.prepare(settings, say)
    listener = listen(*(_host_and_port(f"https://{settings.listen}", "--listen") if settings.listen else (host, port)))
    pem, certificate = _serving_certificate(settings.state_dir.expanduser(), host)
    register(site.kube, site.name, GateAddress({"url": settings.gate_url}, certificate), site.policy)
    say(
        f"Guarding cluster {site.name} in {site.policy.mode} mode. {destination}\n"
        "The webhooks stay registered when this process stops; `helmhold teardown` removes them."
    )
    serve(listener, pem, parts.GATE_THREADS, lambda: _application(pipeline(settings)))


def _application(pipeline: Pipeline) -> Flask:
    pipeline.start()
    pipeline.lead(threading.Event())
    app = Flask("helmhold")

    @app.post("/", defaults={"_path": ""})
    @app.post("/<path:_path>")
    def admit(_path: str) -> Response:
        return answer_admission(pipeline.gate, request)

    return app


def _host_and_port(url: str, flag: str) -> tuple[str, int]:
    try:
        address = urlsplit(url)
        if address.scheme == "https" and address.hostname and address.hostname.isascii():
            return address.hostname, address.port or 443
    except ValueError:
        pass
    raise BadInput(f"{flag} must look like {'https://' if flag == '--gate-url' else ''}127.0.0.1:8443")


def _serving_certificate(state_dir: Path, host: str) -> tuple[Path, bytes]:
    """Kept between runs, so that the registered webhooks trust a restarted gate at once."""
    pem = state_dir / f"gate-{path_segment(host)}.pem"
    try:
        if not pem.exists():
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_pem(pem, issue_certificate([host]))
        marker = b"-----BEGIN CERTIFICATE-----"
        return pem, marker + pem.read_bytes().partition(marker)[2]
    except OSError as error:
        raise BadInput(f"cannot keep the gate's certificate in {state_dir}: {error.strerror}") from None


def write_pem(path: Path, certificate: Certificate) -> None:
    """Key and certificate in one file, replaced in one step, so that a reader never gets half of a pair."""
    draft = path.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_bytes(certificate.key_pem + certificate.certificate_pem)
    draft.replace(path)
