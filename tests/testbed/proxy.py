"""Stands between a run and the test bed's API server, on loopback, and spoils requests."""

import json
import ssl
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPException, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass
class Request:
    method: str
    path: str
    body: bytes
    time: float
    #: A test sets these. An answer is a status, a reason and headers, and the server is not asked.
    #: With the status 200, it is the event by which a watch says that its version has expired.
    answer: tuple | None = None
    loses_answer: bool = False
    events: int | None = None  # of a watch, after which it breaks off within the next

    @property
    def binds(self):
        return self.method == "POST" and "dryRun" not in self.path

    @property
    def watches_pods(self):
        return self.path.startswith("/api/v1/pods?watch")


class Proxy:
    """`spoil(request)` is called with each, before it is passed on."""

    def __init__(self, kubeconfig, own_kubeconfig):
        settings = json.loads(kubeconfig.read_text())
        cluster = settings["clusters"][0]["cluster"]
        self.address = urlsplit(cluster["server"]).netloc
        self.trust = ssl.create_default_context(cafile=cluster.pop("certificate-authority"))
        self.spoil, self.requests = lambda _: None, []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        cluster["server"] = f"http://127.0.0.1:{self._server.server_port}"
        own_kubeconfig.write_text(json.dumps(settings))
        self.keys = {"kubernetes.kubeconfig": str(own_kubeconfig)}

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def _handle(self):
        proxy, body = self.server.proxy, self.rfile.read(int(self.headers["Content-Length"] or 0))
        request = Request(self.command, self.path, body, time.monotonic())
        proxy.requests.append(request)
        proxy.spoil(request)
        with suppress(OSError, HTTPException):
            if request.answer:
                code, reason, headers = request.answer
                self._begin(code, headers)
                status = {"kind": "Status", "reason": reason, "message": reason}
                event = {"type": "ERROR", "object": status | {"code": 410}}
                self.wfile.write(json.dumps(event if code == 200 else status).encode() + b"\n")
            else:
                self._pass_on(proxy, request)

    do_GET = do_POST = do_DELETE = _handle

    def _pass_on(self, proxy, request):
        with closing(HTTPSConnection(proxy.address, context=proxy.trust)) as server:
            server.request(request.method, request.path, request.body, dict(self.headers))
            response = server.getresponse()
            if request.loses_answer:
                return
            self._begin(response.status, {})
            for number, line in enumerate(response):
                if number == request.events:
                    self.wfile.write(line[:50])
                    return
                self.wfile.write(line)

    def _begin(self, code, headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
