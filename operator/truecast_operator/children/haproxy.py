"""The configuration of the router's HAProxy. It works with versions 2.6 to 3.0."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from truecast.protocol.errors import DeadlineError, NotReadyError, OverloadedError, ServerError
from truecast.protocol.http import BODY_SECONDS, KEEP_ALIVE_SECONDS, REQUEST_ID_HEADER, RETRY_STATUS, ROUTER_HEADER
from truecast_operator.children.balancing import choice_rules, key_rules
from truecast_operator.names import ADMIN_PORT, API_PORT

MAX_CONNECTIONS = 4096
# A larger request is passed on too, but it is not sent again after a 429.
BUFFER_BYTES = 256 << 10
# A request in flight keeps one buffer for sending it again, and fills part of a second.
MEMORY_BYTES = MAX_CONNECTIONS * 2 * BUFFER_BYTES
RETRIES = 3
# HAProxy counts milliseconds in 31 bits, and refuses a configuration with a longer timeout.
MAX_TIMEOUT_SECONDS = 2_147_483

_CHECK = "check inter 1s fall 2 rise 1 observe layer4 error-limit 1 on-error mark-down"
# HAProxy's manual explains the termination state, which says who ended the request and when.
_LOG_LINE = (
    '{"level": "warning", "message": "a request failed", "status": %ST, "pod": "%s", "retries": "%rc", '
    '"termination_state": "%ts", "milliseconds": %Ta}'
)


class Server(NamedTuple):
    name: str
    host: str
    port: int = API_PORT
    uses_tls: bool = False

    @property
    def line(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        # The certificate names the Service and may be renewed at any time, and the addresses come from the API server.
        return f"server {self.name} {host}:{self.port}" + (" ssl verify none" if self.uses_tls else "")


@dataclass(frozen=True, slots=True)
class RouterConfig:
    resource: str
    """The model's NAMESPACE/NAME."""

    pods: Sequence[Server]
    direct: Server
    """A Service that always leads to the ready pods or to the activator, even if the list of pods is out of date."""

    prefix_bytes: int
    wait_seconds: int
    canary_pods: Sequence[Server] = ()
    canary_percent: int = 0
    host: str = ""
    port: int = API_PORT
    admin_port: int = ADMIN_PORT

    @property
    def text(self) -> str:
        host = "::" if ":" in self.direct.host else self.host
        not_ready = 503 if self.pods else ""  # the activator's 503 comes after it has held the request long enough
        wait_seconds = min(self.wait_seconds, MAX_TIMEOUT_SECONDS)
        pods, own_errors, last_refusal = map("\n  ".join, (self._pods(), _own_errors(), _last_refusal()))
        return f"""\
global
  maxconn {MAX_CONNECTIONS}
  nbthread 2
  tune.bufsize {BUFFER_BYTES}
  ssl-load-extra-del-ext
  stats socket "${{TMPDIR}}/socket" mode 600 level admin expose-fd listeners

defaults
  mode http
  option abortonclose
  option http-no-delay
  option idle-close-on-response
  option redispatch 1
  retries {RETRIES}
  timeout connect 2s
  timeout check 5s
  timeout http-request {BODY_SECONDS}s
  timeout http-keep-alive {KEEP_ALIVE_SECONDS}s
  timeout client {wait_seconds}s
  timeout server {wait_seconds}s

frontend admin
  bind {host}:{self.admin_port}
  monitor-uri /healthz
  http-request use-service prometheus-exporter if {{ path /metrics }}
  http-request return status 404

frontend api
.if defined(TRUECAST_TLS_DIR)
  bind {host}:{self.port} ssl crt "${{TRUECAST_TLS_DIR}}/tls.crt" alpn http/1.1
.else
  bind {host}:{self.port}
.endif
  option http-buffer-request
  # Under `defaults`, these lines can make `haproxy -c` of version 3.0 abort.
  {own_errors}
  http-request set-header {ROUTER_HEADER} 1
  http-response set-status 429 if {{ status {RETRY_STATUS} }}
  {last_refusal}
  # A daemon has no standard output, so the script that starts it passes that on under another number.
  log fd@3 format raw local0
  log-format '{_LOG_LINE}'
  option dontlog-normal
  option dontlognull
  # After a reload, the old process still has idle connections, but its list of pods is out of date.
  use_backend direct if {{ stopping }}
  default_backend pods

backend direct
  {self.direct.line} pool-max-conn 0

backend pods
  retry-on conn-failure {RETRY_STATUS} {not_ready}
  # The rules below choose the first pod to try, so this is for the retries.
  balance roundrobin
  option httpchk GET /healthz?resource={self.resource}
  {pods}
"""

    def _pods(self) -> Iterator[str]:
        yield from (f"{pod.line} {_CHECK}" for pod in self.pods)
        # A canary pod gets only the requests that are drawn for it, so a retry goes to an old pod.
        yield from (f"{pod.line} weight 0 {_CHECK}" for pod in self.canary_pods)
        yield f"{self.direct.line} pool-max-conn 0 backup"
        yield f"http-request set-var(txn.draw) rand({100 * max(len(self.canary_pods), 1)})"
        for index, pod in enumerate(self.canary_pods):
            first = index * 100
            yield f"use-server {pod.name} if {{ var(txn.draw) -m int {first}:{first + self.canary_percent - 1} }}"
        yield from key_rules(self.prefix_bytes)
        yield from choice_rules([pod.name for pod in self.pods])


def _own_errors() -> Iterator[str]:
    for status, error in (
        (502, ServerError("a pod of the model accepted the request but did not answer")),
        (503, NotReadyError("the router found no pod that can take the request")),
        (504, DeadlineError("a pod of the model did not answer in time")),
    ):
        headers = "".join(f" hdr {name} {value}" for name, value in error.headers.items())
        yield f"http-error status {status} content-type application/json string '{json.dumps(error.body)}'{headers}"


def _last_refusal() -> Iterator[str]:
    """Passes on the refusal of a pod that did not count it as a failure. `deny` does, in a counter of its own."""
    is_uncounted = f"{{ res.hdr({ROUTER_HEADER}) -m found }}"
    headers = {"retry-after": "txn.wait", REQUEST_ID_HEADER: "txn.id"}
    yield f"http-response wait-for-body time 1s if {is_uncounted}"
    yield f"http-response set-var(txn.refusal) res.body if {is_uncounted}"
    yield f"http-response set-var(txn.wait) res.hdr(retry-after) if {is_uncounted}"
    yield f"http-response set-var(txn.id) res.hdr({REQUEST_ID_HEADER}) if {is_uncounted}"
    reply = "content-type application/json lf-string %[var(txn.refusal)]"
    reply += "".join(f" hdr {name} %[var({variable})]" for name, variable in headers.items())
    for status in (OverloadedError.status, NotReadyError.status):
        yield f"http-response deny status {status} {reply} if {is_uncounted} {{ status {status} }}"
