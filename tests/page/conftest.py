"""A real Chromium that can reach only this machine."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.prerequisites import unavailable

UNPACKED = Path(__file__).parents[2] / ".tools/chromium/bin/chromium"
OFFLINE = (
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-quic",
)
WAIT_MS = 30_000


# Playwright keeps an event loop running in this thread, so it must end before any async test begins.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = os.environ.get("TRUECAST_TEST_CHROMIUM") or shutil.which(UNPACKED) or shutil.which("chromium")
    if not program:
        unavailable("Chromium", "run `make tools` on Debian, or name the program in TRUECAST_TEST_CHROMIUM")
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*OFFLINE, "--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Open a server's page. An uncaught error, a breach of its policy or a request to another host fails the test."""
    problems, contexts = [], []

    def visit(url, width=1280):
        contexts.append(browser.new_context(viewport={"width": width, "height": 800}))
        page = contexts[-1].new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: "Policy" in message.text and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith((url, "data:")) or problems.append(request.url))
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not problems
