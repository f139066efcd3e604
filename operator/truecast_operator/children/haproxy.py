"""The configuration of the router's HAProxy. It works with versions 2.6 to 3.0."""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from truecast.protocol.errors import NotReadyError
from truecast.protocol.http import BODY_SECONDS, KEEP_ALIVE_SECONDS, RETRY_STATUS, ROUTER_HEADER
from truecast_operator.names import ADMIN_PORT, API_PORT

MAX_CONNECTIONS = 4096
# A larger request is passed on too, but it is not sent again after a 429.
BUFFER_BYTES = 256 << 10
# A request in flight keeps one buffer for sending it again, and fills part of a second.
MEMORY_BYTES = MAX_CONNECTIONS * 2 * BUFFER_BYTES
# A pod gets a request for its prefix only while its load stays within this percentage of the mean.
BALANCE_FACTOR = 125
RETRIES = 3
# HAProxy counts milliseconds in 31 bits, and refuses a configuration with a longer timeout.
MAX_TIMEOUT_SECONDS = 2_147_483

_CHECK = "check inter 1s fall 2 rise 1 observe layer4 error-limit 1 on-error mark-down"
_PROMPT_FIELDS = "messages|system|input|instructions|prompt"
# HAProxy derives a server's places on the hash ring from its id times 4096, in 32 bits.
_SERVER_IDS = (1 << 20) - 1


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
        unavailable = json.dumps(NotReadyError("the router found no pod that can take the request").body)
        start_of_prompt = rf"""'"(?s)^.*?\"(?:{_PROMPT_FIELDS})\"\s*:(.{{0,{self.prefix_bytes}}}).*","\1"'"""
        host = "::" if ":" in self.direct.host else self.host
        not_ready = 503 if self.pods else ""  # the activator's 503 comes after it has held the request long enough
        wait_seconds = min(self.wait_seconds, MAX_TIMEOUT_SECONDS)
        servers = "\n  ".join(self._servers())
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
  # Under `defaults`, this line can make `haproxy -c` of version 3.0 abort.
  http-error status 503 content-type application/json string '{unavailable}' hdr retry-after 5
  http-request set-header {ROUTER_HEADER} 1
  http-response set-status 429 if {{ status {RETRY_STATUS} }}
  # After a reload, the old process still has idle connections, but its list of pods is out of date.
  use_backend direct if {{ stopping }}
  default_backend pods

backend direct
  {self.direct.line} pool-max-conn 0

backend pods
  retry-on conn-failure {RETRY_STATUS} {not_ready}
  http-request set-var(txn.prefix) req.body,regsub({start_of_prompt}),crc32(1)
  http-request set-var(txn.draw) rand({100 * max(len(self.canary_pods), 1)})
  balance hash var(txn.prefix)
  hash-type consistent
  hash-balance-factor {BALANCE_FACTOR}
  option httpchk GET /healthz?resource={self.resource}
  {servers}
"""

    def _servers(self) -> Iterator[str]:
        ids = _stable_ids([*self.pods, *self.canary_pods, self.direct])

        def checked(server: Server, weight: int) -> str:
            return f"{server.line} id {ids[server.name]} weight {weight} {_CHECK}"

        yield from (checked(pod, 100) for pod in self.pods)
        # A canary pod gets only the requests that are drawn for it, so a retry goes to an old pod.
        for index, pod in enumerate(self.canary_pods):
            yield checked(pod, 0)
            first = index * 100
            yield f"use-server {pod.name} if {{ var(txn.draw) -m int {first}:{first + self.canary_percent - 1} }}"
        yield f"{self.direct.line} id {ids[self.direct.name]} pool-max-conn 0 backup"


def _stable_ids(servers: Sequence[Server]) -> dict[str, int]:
    """Derives each id from the server's name, so that a prefix stays on its pod when other pods come and go."""
    names: dict[int, str] = {}
    for server in servers:
        number = zlib.crc32(server.name.encode()) % _SERVER_IDS + 1
        while number in names:
            number = number % _SERVER_IDS + 1
        names[number] = server.name
    return {name: number for number, name in names.items()}
