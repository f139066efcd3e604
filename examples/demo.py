"""The script behind `make demo`. It serves quickstart.yaml, and asks one question with and without a schema.

In a terminal it then keeps serving, so that you can try the page.
"""

import contextlib
import json
import subprocess
import sys
import threading
from pathlib import Path

import httpx

MANIFEST = Path(__file__).with_name("quickstart.yaml")
QUESTION = "Extract the order from this message: Please buy 25 shares of NVDA."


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


def answer(port: int, model: str) -> str:
    request = {"model": model, "messages": [{"role": "user", "content": QUESTION}], "temperature": 0, "max_tokens": 60}
    reply = httpx.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=request, timeout=300, trust_env=False)
    return str(reply.raise_for_status().json()["choices"][0]["message"]["content"])


def main() -> None:
    print(
        "Starting `truecast serve examples/quickstart.yaml`. The first start downloads a model of 270 MB.", flush=True
    )
    command = [str(Path(sys.executable).with_name("truecast")), "serve", str(MANIFEST), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = wait_for_port(server)
            print(f"\nQuestion\n  {QUESTION}")
            print(f'\nWithout a constraint (model "orders")\n  {answer(port, "orders")!r}')
            print(f'\nWith the declared schema (model "orders/order")\n  {answer(port, "orders/order")}')
            print(f"\nTry your own documents and schemas at http://127.0.0.1:{port}/", flush=True)
            if sys.stdin.isatty() and sys.stdout.isatty():
                with contextlib.suppress(EOFError, KeyboardInterrupt):
                    input("Press Enter to stop the server. ")
        finally:
            server.terminate()
    print("\nThe server has stopped. To start it again, with the page at http://127.0.0.1:8000/, run")
    print("  .venv/bin/truecast serve examples/quickstart.yaml")


if __name__ == "__main__":
    main()
