"""Stores and settings that misbehave."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from earmark.errors import InvalidInput, Unavailable
from earmark.registry import s3
from earmark.registry.s3 import S3Storage

NO_BUCKET = (
    b'<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>NoSuchBucket</Code>'
    b"<Message>The specified bucket does not exist</Message></Error>"
)


@pytest.fixture
def odd_store(s3_url, monkeypatch):
    """It has no bucket and no bulk delete, and never answers a GET. Gives the methods seen."""
    seen, done = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, body=b""):
            seen.append(self.command)
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            done.wait()

        def do_PUT(self):
            self.answer(404, NO_BUCKET)

        def do_DELETE(self):
            self.answer(204)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield seen
        done.set()
        server.shutdown()


def test_a_stores_own_reason_is_kept(odd_store, s3_url):
    with pytest.raises(Unavailable, match="NoSuchBucket The specified bucket") as refusal:
        S3Storage(s3_url).put("a.zip", b"a")
    assert "\n" not in str(refusal.value)


def test_deleting_needs_no_bulk_request(odd_store, s3_url):
    S3Storage(s3_url).delete("a.zip")
    assert odd_store == ["DELETE"]


def test_a_store_that_never_answers_is_given_up_on(odd_store, s3_url, monkeypatch):
    monkeypatch.setattr(s3, "STALL_SECONDS", 0.2)
    with pytest.raises(Unavailable, match="storage failed"):
        S3Storage(s3_url).get("a.zip")


def test_a_listing_leaves_out_neighbouring_and_inner_prefixes(s3_url):
    for suffix, name in [("", "ours"), ("/staging", "inner"), ("-staging", "beside")]:
        S3Storage(s3_url + suffix).put(name, b"a")
    assert S3Storage(s3_url).sizes() == S3Storage(f"{s3_url}/").sizes() == {"ours": 1}


def test_settings_that_end_in_a_newline_work(s3_url, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
        monkeypatch.setenv(name, f"{os.environ[name]}\r\n")
    storage = S3Storage(s3_url)
    storage.put("a", b"b")
    assert storage.find("a") == b"b"


@pytest.mark.parametrize(
    ("name", "value"), [("AWS_ENDPOINT_URL", "127.0.0.1:1"), ("AWS_ACCESS_KEY_ID", "two\nlines")]
)
def test_a_setting_that_cannot_be_sent_is_named(s3_url, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(InvalidInput, match=name):
        S3Storage(s3_url)


def test_a_panic_is_an_ordinary_failure(s3_url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1/<>`")
    with pytest.raises(Unavailable, match="storage failed"):
        S3Storage(s3_url).find("a")
