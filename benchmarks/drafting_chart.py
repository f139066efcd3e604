"""Draws the README's chart from the figures of `benchmarks.drafting --json`: pass it that file and an SVG file."""

import json
import sys
from pathlib import Path

WIDTH, LABELS, LONGEST, ROW, TOP = 720, 215, 420, 34, 60


def chart(model, speeds):
    baseline, height = speeds["vllm serve"], TOP + ROW * len(speeds) + 12
    title = "Tokens a second after the first, for one structured answer"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img"',
        f' font-family="system-ui, sans-serif" font-size="14" fill="#1f2328"><title>{title}</title>',
        f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        f'<text x="16" y="26" font-weight="600" font-size="16">{title}</text>',
        f'<text x="16" y="45" fill="#59636e" font-size="12">{model} on vLLM, on two CPU cores</text>',
    ]
    for row, (name, speed) in enumerate(sorted(speeds.items(), key=lambda pair: -pair[1])):
        y, length = TOP + row * ROW, LONGEST * speed / max(speeds.values())
        colour = "#0969da" if name == "Truecast" else "#afb8c1"
        parts += [
            f'<text x="{LABELS - 10}" y="{y + 17}" text-anchor="end">{name}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length:.0f}" height="24" rx="2" fill="{colour}"/>',
            f'<text x="{LABELS + length + 8:.0f}" y="{y + 17}">{speed:.0f} ({speed / baseline:.1f}&#215;)</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    measured = json.loads(Path(sys.argv[1]).read_text())
    speeds = {name: figures["one"] for name, figures in measured["figures"].items() if "one" in figures}
    Path(sys.argv[2]).write_text(chart(measured["model"].partition("/")[2], speeds))
