"""The rules by which the router's HAProxy chooses a pod: what a request's key is, and which pod that key gets.

Each pod has a cost for each key, which is a hash of both, and the cheapest pod gets the request. So every replica of
the router agrees without sharing any state. A pod's recent requests add to all its costs, so a pod with too many loses
the keys that were closest to going elsewhere, and they stay away. HAProxy's own bounded hashing turns away whichever
request comes next, which leaves a part of every conversation in every pod's cache.
"""

import zlib
from collections.abc import Iterator, Sequence

# In the order in which they count. Claude Code, Codex and OpenCode send one of them on their own.
CONVERSATION_HEADERS = ("x-session-id", "x-session-affinity", "x-claude-code-session-id", "session-id", "session_id")

RECENT_SECONDS = 30
# Each pod is taken to have had this many requests more, so that chance among the first few moves no key.
PRIOR_REQUESTS = 4
# A pod has at most this percentage of the mean in flight, and a few requests more, which chance alone can bring.
BOUND_PERCENT = 125
BOUND_SLACK = 2

_HASHES = 1 << 32

# A quote within a JSON string has a backslash, so none of these matches in a user's text. Every search is an atomic
# group, so the time is linear in the body.
_PROMPT = r"(?>.*?\"(?:messages|system|input|instructions|prompt)\"\s*:)"
_USER = r"(?>.*?\"role\"\s*:\s*\"user\")"
_ANSWER = r"(?>.*?\"(?:role\"\s*:\s*\"assistant|type\"\s*:\s*\"(?:function_call|custom_tool_call|reasoning))\")"
_CACHE_KEY = r"(?>.*?\"prompt_cache_key\"\s*:\s*\")([^\"]+)"


def key_rules(prefix_bytes: int) -> Iterator[str]:
    """The first rule that finds something sets txn.key."""

    def rule(sample: str, *conditions: str) -> str:
        condition = " ".join(("!{ var(txn.key) -m found }", *conditions))
        return f"http-request set-var(txn.key) {sample},xxh64 if {condition}"

    def group_of(pattern: str) -> str:
        return rf"""req.body,regsub('"(?s)^{pattern}.*","\1"')"""

    for name in CONVERSATION_HEADERS:
        yield rule(f"req.fhdr({name})", f"{{ req.fhdr({name}) -m len gt 0 }}")
    yield rule(group_of(_CACHE_KEY), f"{{ req.body -m reg '(?s)^{_CACHE_KEY}' }}")
    # All that came before the first answer is the same in each later turn, and differs between conversations.
    yield rule(group_of(f"{_PROMPT}({_USER}{_ANSWER}|.{{0,{prefix_bytes}}})"))
    yield rule("int(0)")


def choice_rules(pods: Sequence[str]) -> Iterator[str]:
    """They belong in the backend `pods`. If no pod is up, they choose none."""
    if not (count := len(pods)):
        return
    # It counts by a pod's index, and has the sum under the next number.
    yield f"stick-table type integer size {2 * count + 2} store http_req_rate({RECENT_SECONDS}s)"
    yield "http-request set-var(txn.up) nbsrv"
    yield f"http-request set-var(txn.bound) be_conn,mul({BOUND_PERCENT}),div(100),div(txn.up),add({BOUND_SLACK})"
    # Twice the mean of requests costs as much as the whole range of hashes. With about one request in flight on each
    # pod, or fewer, a warm cache matters more than balance, so they cost nothing.
    yield f"http-request set-var(txn.mean) {_recent(count)},div(txn.up),add({PRIOR_REQUESTS})"
    yield "http-request set-var(txn.price) int(0)"
    yield f"http-request set-var(txn.price) int({_HASHES}),div(txn.mean) if {{ be_conn,sub(txn.up) gt 0 }}"
    for index, pod in enumerate(pods):
        # txn.least keeps the lowest cost, with its pod's index as the remainder.
        cost = f"var(txn.key),xxh32({zlib.crc32(pod.encode())}),add(txn.load),mul({count}),add({index})"
        has_room = f"{{ srv_is_up({pod}) }} {{ srv_conn({pod}),sub(txn.bound) lt 0 }}"
        yield f"http-request set-var(txn.load) {_recent(index)},mul(txn.price)"
        yield f"http-request set-var(txn.least,ifgt) {cost} if {has_room}"
    yield f"http-request track-sc0 var(txn.least),mod({count})"
    yield f"http-request track-sc1 int({count})"
    for index, pod in enumerate(pods):
        yield f"use-server {pod} if {{ var(txn.least),mod({count}) eq {index} }}"


def _recent(index: int) -> str:
    return f"int({index}),table_http_req_rate(pods)"
