"""The script behind `make demo`. It serves a small model, and shows what a grammar and repair do to one answer.

In a terminal it then keeps serving, so that you can try the page.
"""

import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import httpx

MANIFEST = Path(__file__).parent / "extraction/receipts.yaml"
INSTRUCTION, TEXT = "Extract the date.", "Date: 25/12/2018"
MESSAGES = [{"role": "system", "content": INSTRUCTION}, {"role": "user", "content": TEXT}]
SCHEMA = {"type": "object", "properties": {"date": {"type": "string", "format": "date"}}, "required": ["date"]}


def wait_for_port(server: subprocess.Popen[str]) -> int:
    """Read the server's JSON log until its "ready" line, and return the port in that line."""
    assert server.stderr is not None
    log = []
    for line in server.stderr:
        log.append(line)
        if line.startswith("{") and (entry := json.loads(line))["message"] == "ready":
            threading.Thread(target=server.stderr.read, daemon=True).start()  # a full pipe would block the server
            return int(entry["port"])
    sys.exit(f"the server did not start:\n{''.join(log)}")


def answer(port: int, **fields: object) -> dict[str, Any]:
    request = {"messages": MESSAGES, "temperature": 0, "max_tokens": 40} | fields
    reply = httpx.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=request, timeout=300, trust_env=False)
    return dict(reply.raise_for_status().json()["choices"][0])


def compare(port: int) -> None:
    print(f'\n{INSTRUCTION} The text is "{TEXT}", and the schema has `format: date`.\n', flush=True)
    print(f"Without the schema       {answer(port)['message']['content']!r}")
    kept = answer(port, structured_outputs={"json": SCHEMA, "on_override": "Keep"})
    print(f"With a grammar alone     {kept['message']['content']}")
    repaired = answer(port, structured_outputs={"json": SCHEMA})
    print(f"With Truecast's repair   {repaired['message']['content']}   to check: {repaired['overridden_fields']}")


def main() -> None:
    print("Starting SmolLM2-135M on the CPU. The first start downloads 270 MB.", flush=True)
    command = [str(Path(sys.executable).with_name("truecast")), "serve", str(MANIFEST), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = wait_for_port(server)
            compare(port)
            if sys.stdin.isatty() and sys.stdout.isatty():
                print(f"\nTry your own documents and schemas at http://127.0.0.1:{port}/")
                with contextlib.suppress(EOFError, KeyboardInterrupt):
                    input("Press Enter to stop the server. ")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
