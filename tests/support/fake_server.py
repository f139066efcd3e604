"""A fake OpenAI-compatible server, which plays a server other than Truecast or a faulty one."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    body: bytes
    status: int = 200
    content_type: str = "text/event-stream"


def events(*chunks):
    return Raw(b"".join(b"data: %b\n\n" % json.dumps(chunk).encode() for chunk in chunks))


def answer(text, finish_reason="stop", **extras):
    """A streamed answer with one chunk for each word, and no usage."""
    words = [{"choices": [{"delta": {"content": word}}]} for word in text.replace(" ", " \0").split("\0")]
    return events(*words, {"choices": [{"delta": {}, "finish_reason": finish_reason, **extras}]})


def refusal(message, status=400):
    return Raw(json.dumps({"error": {"message": message}}).encode(), status, "application/json")


class FakeServer:
    """A context manager. `respond` gets a request's body and returns a Raw."""

    def __init__(self, respond, models=("vendor/model",), tls=None):
        self.requests = requests = []
        self.headers = headers = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self._send(Raw(json.dumps({"data": [{"id": name} for name in models]}).encode()))

            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["content-length"])))
                requests.append(request)
                headers.append(self.headers)
                self._send(respond(request))

            def _send(self, raw):
                self.send_response(raw.status)
                self.send_header("content-type", raw.content_type)
                self.end_headers()
                self.wfile.write(raw.body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # clients hang up on purpose
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
