"""Ways to talk to a test's server, some of them ill-mannered."""

import http.client
import json
import socket
from contextlib import contextmanager

import httpx
from websockets.sync.client import connect

from earmark.model import archive
from tests.support.server import ADMIN
from tests.support.sounds import sound, written

CLIP = written(sound(5))


def problem(response, status, code):
    """Returns its detail."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    body = response.json()
    assert (response.status_code, body["status"], body["code"]) == (status, status, code), body
    assert body["request_id"] == response.headers["x-request-id"]
    return body["detail"]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def publish(server, name, bundle):
    files = {"file": archive.pack(bundle)}
    response = server.client.post(f"/admin/models/{name}/versions", files=files, headers=ADMIN)
    assert response.status_code == 201, response.text
    return response.json()


def create_key(server, **fields):
    return server.client.post("/admin/keys", json=fields, headers=ADMIN).raise_for_status().json()


@contextmanager
def begin(server, length, body=b"", path="/classify", headers=()):
    """A request whose body is for the test to send, or not. With no `length`, it is chunked."""
    framing = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", framing, *headers, "", ""]
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall("\r\n".join(lines).encode() + body)
        yield connection


def answer(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        headers, content = response.getheaders(), response.read()
    return httpx.Response(response.status, headers=headers, content=content)


def stream(server, query="sample_rate=16000", **options):
    return connect(f"ws://127.0.0.1:{server.port}/stream?{query}", open_timeout=60, **options)


def receive(socket):
    return json.loads(socket.recv(60))


def finish(socket):
    socket.send("end")
    return [json.loads(message) for message in socket]
