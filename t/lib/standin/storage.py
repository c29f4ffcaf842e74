"""Runs gcp-storage-emulator behind a proxy that adds tokens, pagination, checksums and faults."""

import base64
import json
import socket
from http.client import HTTPConnection

import google_crc32c
from gcp_storage_emulator.server import create_server
from tokens import Tokens
from web import DropConnection, FaultScript, make_error_reply, publish_endpoints, serve

PAGE_SIZE = 2
CHUNK_ALIGNMENT = 256 * 1024

script = FaultScript()
tokens = Tokens(script, "https://www.googleapis.com/auth/devstorage.read_write")
uploads, finished = {}, set()

with socket.create_server(("127.0.0.1", 0)) as probe:
    emulator_port = probe.getsockname()[1]
create_server("127.0.0.1", emulator_port, in_memory=True, default_bucket="backups").start()


def forward(request):
    connection = HTTPConnection("127.0.0.1", emulator_port)
    headers = {name: value for name, value in request.headers.items() if name != "Content-Length"}
    connection.request(request.method, request.target, request.body, headers)
    reply = connection.getresponse()
    kept = [(name, value) for name, value in reply.getheaders() if name in ("Location", "Range")]
    if not uploads.get(request.target):
        # With nothing stored Google sends no range, and the emulator one of a single byte.
        kept = [header for header in kept if header != ("Range", "bytes=0-0")]
    return reply.status, reply.read(), *kept


def check_chunk(request, fault):
    if request.target in finished:
        return 200, {}
    span, size = request.headers["Content-Range"].removeprefix("bytes ").split("/")
    content = uploads.setdefault(request.target, bytearray())
    if span != "*":
        start = int(span.split("-")[0])
        if size == "*" and len(request.body) % CHUNK_ALIGNMENT:
            return make_error_reply(400, "invalid", "a chunk is not a multiple of 256 KiB")
        if fault.get("keep_one_grain"):
            request.body, size = request.body[:CHUNK_ALIGNMENT], "*"
            request.headers.replace_header("Content-Range", f"bytes {start}-{start + CHUNK_ALIGNMENT - 1}/*")
        content[start:] = request.body[::-1] if fault.get("corrupt") else request.body
    crc = base64.b64encode(google_crc32c.value(bytes(content)).to_bytes(4)).decode()
    if size != "*" and request.headers["X-Goog-Hash"] != f"crc32c={crc}":
        return make_error_reply(400, "invalid", "the CRC32C does not match")


def paginate_listing(request, listing):
    start = int(request.query.get("pageToken", "&0")[1:])
    items, end = json.loads(listing)["items"], start + PAGE_SIZE
    return 200, {"items": items[start:end]} | ({"nextPageToken": f"&{end}"} if end < len(items) else {})


def handle_request(request):
    if request.method != "PUT" and (error_reply := tokens.check_request(request)):
        return error_reply
    if request.method == "DELETE":
        script.seen["deletion"].append(request.path[-1])
    script.seen["payer"].append(request.headers["X-Goog-User-Project"])
    fault = script.next_fault(request.method)
    if "status" in fault:
        return make_error_reply(fault["status"], fault.get("reason"), fault.get("message", "Try again."))
    status, body, *headers = (request.method == "PUT" and check_chunk(request, fault)) or forward(request)
    if request.method == "PUT" and status == 200:
        finished.add(request.target)
    if fault.get("lose_reply"):
        raise DropConnection
    if request.method == "GET" and request.path[-1] == "o" and status == 200:
        return paginate_listing(request, body)
    return status, body[::-1] if fault.get("corrupt") and status < 300 else body, *headers


port = serve(script.route, tokens.route, handle_request)
origin = f"http://127.0.0.1:{port}"
publish_endpoints(origin=origin, emulator=f"http://127.0.0.1:{emulator_port}", files=tokens.files(origin))
