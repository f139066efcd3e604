"""A real Chromium that can reach only this machine."""

import contextlib
import os
import shutil
from pathlib import Path

from tests.support.prerequisites import unavailable

UNPACKED = Path(__file__).parents[2] / ".tools/chromium/bin/chromium"
OFFLINE = (
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-quic",
)
WAIT_MS = 30_000


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import expect, sync_playwright

    program = os.environ.get("TRUECAST_TEST_CHROMIUM") or shutil.which(UNPACKED) or shutil.which("chromium")
    if not program:
        unavailable("Chromium", "run `make tools` on Debian, or name the program in TRUECAST_TEST_CHROMIUM")
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*OFFLINE, "--disable-gpu"])
