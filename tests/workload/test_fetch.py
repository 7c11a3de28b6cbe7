"""Fetching, from a server on loopback that holds the made-up trace."""

import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from typer.testing import CliRunner

from conflict_sched import InputError, RunError
from conflict_sched.cli.trace import app
from conflict_sched.workload import load
from conflict_sched.workload.formats.google import fetch

LAST = "task_events/part-00001-of-00500.csv.gz"


class Bucket(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.asked.append(name)
        body = self.server.files.get(name, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(self.server.faults.pop(name, bytes)(body))

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(examples, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(fetch, "RETRIES", 0)
    trace = examples / "google-2011"
    files = {
        f"{file.relative_to(trace).as_posix()}.gz": gzip.compress(file.read_bytes())
        for file in trace.rglob("*.csv")
    }
    sums = "".join(f"{hashlib.sha256(body).hexdigest()} *{name}\n" for name, body in files.items())
    with HTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.files, server.faults, server.asked = {**files, "SHA256SUM": sums.encode()}, {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def held(folder):
    files = filter(lambda path: path.is_file(), folder.rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def test_a_fetched_trace_needs_no_path(bucket, examples):
    arguments = ["fetch", "google-2011", "--parts", "0-1", "--url", bucket.url]
    assert "3 files downloaded" in CliRunner().invoke(app, arguments).output
    assert load(format="google-2011").digest() == load(examples / "google-2011").digest()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda body: body[::-1], "does not match its checksum"),
        (lambda body: body[:20], "Could not"),
    ],
)
def test_a_failed_download_leaves_no_bad_file_and_is_picked_up(bucket, cache, fault, message):
    bucket.faults[LAST] = fault
    with pytest.raises(RunError, match=message):
        fetch.fetch_google(cache, "0-1", bucket.url)
    assert len(held(cache)) == 2
    assert held(cache).items() <= bucket.files.items()
    bucket.asked.clear()
    assert fetch.fetch_google(cache, "0-1", bucket.url) == (1, 0, 2)
    assert bucket.asked == ["SHA256SUM", LAST]


def test_a_passing_fault_is_retried(bucket, cache, monkeypatch):
    monkeypatch.setattr(fetch, "RETRIES", 1)
    bucket.faults[LAST] = lambda body: body[:20]
    assert fetch.fetch_google(cache, "1", bucket.url).downloaded == 2


def test_a_damaged_file_is_noticed_and_goes_even_if_its_download_fails(bucket, cache):
    folder = cache / "google-2011"
    fetch.fetch_google(folder, "0-1", bucket.url)
    (folder / LAST).write_bytes(bucket.files[LAST][:-9])
    with pytest.raises(InputError, match=r"damaged.*trace fetch"):
        load(format="google-2011")
    assert fetch.fetch_google(folder, "0-1", bucket.url) == (1, 1, 2)
    (folder / LAST).write_bytes(b"damaged")
    del bucket.files[LAST]
    with pytest.raises(RunError, match="404"):
        fetch.fetch_google(folder, "0-1", bucket.url)
    assert LAST not in held(folder)


@pytest.mark.parametrize(
    ("parts", "message"),
    [("0-2", "no checksum for"), ("3-1", "one range"), ("500", "within 0-499")],
)
def test_parts_that_are_not_there_are_refused_before_any_is_fetched(bucket, cache, parts, message):
    with pytest.raises(InputError, match=message):
        fetch.fetch_google(cache, parts, bucket.url)
    assert not held(cache)
