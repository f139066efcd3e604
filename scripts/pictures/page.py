"""A screenshot of the server's page, after the real model has read a receipt."""

from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.server import ServerProcess

EXAMPLES = Path(__file__).parents[2] / "examples"


def take_screenshot(path: Path) -> None:
    with ServerProcess(str(EXAMPLES / "extraction/receipts.yaml")) as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800}, device_scale_factor=1.25)
        page.goto(server.url)
        expect(page.locator("#verdict")).to_contain_text("Exact")
        page.get_by_role("textbox", name="Document").fill((EXAMPLES / "receipts/hardware.txt").read_text())
        page.get_by_role("button", name="Run").click()
        expect(page.locator("#outcome")).to_contain_text("The answer matches its schema.")
        page.screenshot(path=path, clip={"x": 0, "y": 0, "width": 1280, "height": 422})
