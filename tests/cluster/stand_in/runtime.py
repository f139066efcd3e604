"""Stands in for the TensorRT-LLM image, which needs a GPU. It serves only the probes and an idle load.

STAND_IN_REPORT is JSON to merge into its /readyz response; with a phase it never starts.
A POST to /healthy or /hung switches its readiness.
"""

import hashlib
import json
import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

OPTIONS = dict(argument.split("=", 1) for argument in sys.argv if "=" in argument)


class Probes(BaseHTTPRequestHandler):
    ready = True

    def do_GET(self):
        if self.path.partition("?")[0] == "/metrics":
            return self._send(200, b"truecast_requests_in_flight 0\n")
        report = {"schemasDigest": hashlib.sha256(Path(OPTIONS["--schemas"]).read_bytes()).hexdigest()}
        report["privateMetrics"] = True  # it has no other port
        report |= json.loads(os.environ.get("STAND_IN_REPORT", "{}"))
        return self._answer(200 if Probes.ready and "phase" not in report else 503, report)

    def do_POST(self):
        Probes.ready = self.path == "/healthy"
        self._answer(200, {})

    def _answer(self, status, document):
        self._send(status, json.dumps(document).encode())

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
ThreadingHTTPServer(("", int(OPTIONS["--admin-port"])), Probes).serve_forever()
