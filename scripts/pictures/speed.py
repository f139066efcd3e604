"""The chart of speed, from the figures that `benchmarks.drafting --json` wrote."""

import json
from pathlib import Path

from scripts.pictures.svg import BLUE, FAINT, GREY, picture, rectangle, text

FIGURES = Path(__file__).parents[2] / "docs/benchmarks/drafting.json"
PANELS = {
    "one": ("One structured answer: tokens a second after the first", ".0f"),
    "eight": ("Eight at a time: answers a second, with the time for their prompts", ".2f"),
}
BASELINE, OURS = "vllm serve", "Truecast"
LABELS, LONGEST, ROW = 215, 405, 28


def drawing() -> str:
    measured, shapes, y = json.loads(FIGURES.read_text()), [], 0
    for key, (title, form) in PANELS.items():
        speeds = {name: figures[key] for name, figures in measured["figures"].items() if key in figures}
        shapes.append(text(16, y + 28, title, font_weight=600))
        y += 40
        for name, speed in sorted(speeds.items(), key=lambda pair: -pair[1]):
            length = LONGEST * speed / max(speeds.values())
            shapes += [
                text(LABELS - 10, y + 15, name, text_anchor="end"),
                rectangle(LABELS, y, length, 20, rx=2, fill=BLUE if name == OURS else GREY),
                text(LABELS + length + 8, y + 15, f"{speed:{form}} ({speed / speeds[BASELINE]:.1f} times)"),
            ]
            y += ROW
    model = measured["model"].partition("/")[2]
    shapes.append(text(16, y + 18, f"{model} on vLLM, on two CPU cores", fill=FAINT, font_size=12))
    return picture("Truecast's speed beside vllm serve", y + 32, shapes)
