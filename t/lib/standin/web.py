"""The HTTP server that the stand-ins share, with the controls that Test::Google calls."""

import json
import threading
from collections import defaultdict, deque
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return [unquote(segment) for segment in urlsplit(self.target).path.split("/")[1:]]

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


class DropConnection(Exception):
    """Closes the connection in the middle of the reply."""


def make_error_reply(status, reason, message):
    return status, {"error": {"code": status, "message": message, "errors": [{"reason": reason}]}}


class FaultScript:
    """Queues of faults to inject, and logs of the requests received, both keyed by subject."""

    def __init__(self):
        self.faults = defaultdict(deque)
        self.seen = defaultdict(list)

    def next_fault(self, subject):
        queued_faults = self.faults[subject]
        if not queued_faults:
            return {}
        return queued_faults[0] if queued_faults[0].get("always") else queued_faults.popleft()

    def route(self, request):
        match request.method, request.path:
            case "POST", ["control", "faults", subject]:
                self.faults[subject] = deque(json.loads(request.body))
                return 200, {}
            case "GET", ["control", "faults", subject]:
                return 200, list(self.faults[subject])
            case "GET", ["control", "seen", subject]:
                return 200, self.seen[subject]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        try:
            replies = filter(None, (route(request) for route in self.server.routes))
            status, body, *headers = next(replies, make_error_reply(400, "invalid", "no such method"))
        except DropConnection:
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{")
            self.close_connection = True
            return
        body = body if isinstance(body, bytes) else json.dumps(body, ensure_ascii=False).encode()
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_request

    def log_message(self, *_):
        pass


def serve(*routes, tls=None):
    """A route returns None, or a status, a body and any headers.  Returns the port."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.routes = routes
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def publish_endpoints(**endpoints):
    """Prints the endpoints as JSON for the test, then serves until killed."""
    print(json.dumps(endpoints), flush=True)
    threading.Event().wait()
