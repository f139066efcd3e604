"""Makes the manual's pictures. Run `make pictures`."""

from pathlib import Path

from scripts.pictures import page, parts, speed

FOLDER = Path(__file__).parents[2] / "docs/pictures"
DRAWINGS = {"parts.svg": parts.drawing, "speed.svg": speed.drawing}

if __name__ == "__main__":
    for name, drawing in DRAWINGS.items():
        (FOLDER / name).write_text(drawing())
    page.take_screenshot(FOLDER / "page.png")
