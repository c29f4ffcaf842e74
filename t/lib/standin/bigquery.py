"""A stand-in for BigQuery, in plaintext and over TLS.  Its certificate is made in the current directory."""

import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from appends import Appends
from tables import Catalog
from tokens import Tokens
from web import FaultScript, publish_endpoints, serve

certificate, key = Path("tls.crt").resolve(), Path("tls.key").resolve()
make_pair = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=stand-in -addext subjectAltName=IP:127.0.0.1"
subprocess.run([*make_pair.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
script = FaultScript()
tokens = Tokens(script, "https://www.googleapis.com/auth/bigquery")
catalog = Catalog(script, tokens)


class Writer:
    """The gRPC server, which restarts on the same ports."""

    port = tls_port = 0

    def start(self):
        handlers = [Appends(script, tokens, catalog).handler()]
        options = [("grpc.max_receive_message_length", 20_000_000)]
        self.server = grpc.server(ThreadPoolExecutor(32), handlers, options=options)
        security = grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
        self.port = self.server.add_insecure_port(f"127.0.0.1:{self.port}")
        self.tls_port = self.server.add_secure_port(f"127.0.0.1:{self.tls_port}", security)
        self.server.start()

    def route(self, request):
        match request.method, request.path:
            case "POST", ["control", "stop" | "start" as action]:
                catalog.down = action == "stop"
                self.server.stop(0).wait() if catalog.down else self.start()
                return 200, {}


writer = Writer()
writer.start()
routes = script.route, tokens.route, writer.route, catalog.route
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(certificate, key)
origin = f"http://127.0.0.1:{serve(*routes)}"
publish_endpoints(
    origin=origin,
    certificate=str(certificate),
    files=tokens.files(origin),
    plain={"rest_endpoint": origin, "grpc_endpoint": f"http://127.0.0.1:{writer.port}"},
    tls={
        "rest_endpoint": f"https://127.0.0.1:{serve(*routes, tls=tls)}",
        "grpc_endpoint": f"https://127.0.0.1:{writer.tls_port}",
    },
)
