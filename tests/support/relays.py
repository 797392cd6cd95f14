"""Servers and proxies on loopback that all lead to one port, and note who came through."""

import contextlib
import select
import socket
import socketserver
import threading


def direct(client):
    return ""


def http_proxy(client):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := client.recv(1)):
        head += byte
    request, *headers = head.decode().splitlines()
    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    logins = [line.split()[-1] for line in headers if line.lower().startswith("proxy-authorization:")]
    return " ".join([request.split()[1], *logins])


def socks_proxy(client):
    def read(count):
        return client.recv(count, socket.MSG_WAITALL)

    read(read(2)[1])
    client.sendall(b"\5\0")
    assert read(4)[3] == 3, "the proxy is to be given a name, not an address"
    host, port = read(read(1)[0]).decode(), int.from_bytes(read(2))
    client.sendall(b"\5\0\0\1" + bytes(6))
    return f"{host}:{port}"


@contextlib.contextmanager
def relay(name, port, visits, greet=direct, tls=None):
    """Yields its own port. Each connection adds the name, and what the client asked for, to `visits`."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                client = tls.wrap_socket(self.request, server_side=True) if tls else self.request
                visits.add(f"{name} {greet(client)}".strip())
                with client:
                    _pump({client: server, server: client})

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=(0.02,), daemon=True).start()
        yield listener.server_address[1]
        listener.shutdown()


def _pump(peers):
    while True:
        for source in select.select(list(peers), [], [])[0]:
            if not (data := source.recv(65536)):
                return
            peers[source].sendall(data)
