import pytest

from tests.support.browser import chromium


# Playwright keeps an event loop running in this thread, so it must end before any async test begins.
@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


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
