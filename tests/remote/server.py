"""Loopback HTTP servers, on which the fakes of the providers are built."""

import json
import re
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: Message
    body: object


@dataclass
class Reply:
    status: int = 200
    body: object = b""  # bytes, JSON, or a function that writes to the socket itself
    headers: dict = field(default_factory=dict)


def refusal(status, message, **headers):
    return Reply(status, {"message": message}, {k.replace("_", "-"): v for k, v in headers.items()})


def route(method, pattern):
    def mark(function):
        function.route = (method, pattern)
        return function

    return mark


class Server:
    def __init__(self):
        self.requests = []
        self._faults = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def fail(self, pattern, reply, times=1, method="GET"):
        """The next requests whose paths hold the pattern get this reply."""
        self._faults += [(method, pattern, reply)] * times

    def asked(self, pattern="", method=None):
        found = [r for r in self.requests if re.search(pattern, r.path)]
        return [r for r in found if method in (None, r.method)]

    @property
    def writes(self):
        return [(r.method, r.path, r.body) for r in self.requests if r.method != "GET"]

    def admit(self, request):
        """A refusal, or None."""

    def answer(self, request):
        self.requests.append(request)
        for fault in self._faults:
            if fault[0] == request.method and re.search(fault[1], request.path):
                self._faults.remove(fault)
                return fault[2]
        for function in vars(type(self)).values():
            method, pattern = getattr(function, "route", (None, ""))
            if method == request.method and (found := re.fullmatch(pattern, request.path)):
                reply = self.admit(request) or function(self, request, *found.groups())
                return reply if isinstance(reply, Reply) else Reply(body=reply)
        return refusal(404, "Not Found")


class Storage(Server):
    """Another host, which serves signed links and rejects any other credential."""

    def __init__(self):
        super().__init__()
        self._blobs = []

    def link(self, data):
        self._blobs.append(data)
        return f"{self.url}/blobs/{len(self._blobs) - 1}?signature=signed-secret"

    def redirect(self, data):
        return Reply(302, headers={"Location": self.link(data)})

    @route("GET", r"/blobs/(\d+)")
    def blob(self, request, index):
        if "Authorization" in request.headers or "Circle-Token" in request.headers:
            return refusal(401, "Server failed to authenticate the request")
        return self._blobs[int(index)]


class _Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        url = urlsplit(self.path)
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(data) if data else None
        query = dict(parse_qsl(url.query))
        reply = self.server.owner.answer(
            Request(self.command, unquote(url.path), query, self.headers, body)
        )
        try:
            if callable(reply.body):
                reply.body(self.wfile)
            else:
                self._send(reply)
        except ConnectionError:
            self.close_connection = True  # the client has had enough

    def _send(self, reply):
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response_only(reply.status)
        for name, value in {**reply.headers, "Content-Length": len(data)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = handle_any

    def log_message(self, *arguments):
        """Standard error belongs to the command under test."""
