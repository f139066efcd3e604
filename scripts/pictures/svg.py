"""The few shapes that the drawings need. Each has a white ground, so that it can be read on a dark page too."""

from html import escape

WIDTH = 760
INK, FAINT, BLUE, PALE_BLUE, GREY, PALE = "#1f2328", "#59636e", "#0969da", "#ddf4ff", "#afb8c1", "#f6f8fa"


def _element(name: str, content: str = "", **attributes: object) -> str:
    written = "".join(f' {key.replace("_", "-")}="{value}"' for key, value in attributes.items())
    return f"<{name}{written}>{content}</{name}>" if content else f"<{name}{written}/>"


def text(x: float, y: float, words: str, **style: object) -> str:
    return _element("text", escape(words), x=f"{x:.0f}", y=f"{y:.0f}", **style)


def rectangle(x: float, y: float, width: float, height: float, **style: object) -> str:
    return _element("rect", x=x, y=y, width=f"{width:.0f}", height=height, **{"rx": 6} | style)


def arrow(path: str, **style: object) -> str:
    return _element("path", d=path, fill="none", stroke=FAINT, stroke_width=1.5, marker_end="url(#head)", **style)


def picture(title: str, height: int, shapes: list[str]) -> str:
    head = _element("path", d="M0 0L6 3L0 6z", fill=FAINT)
    marker = _element("marker", head, id="head", markerWidth=6, markerHeight=6, refX=6, refY=3, orient="auto")
    content = ["", _element("title", escape(title)), marker, rectangle(0, 0, WIDTH, height, fill="#fff"), *shapes, ""]
    frame = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": f"0 0 {WIDTH} {height}", "width": WIDTH, "role": "img"}
    font = {"font_family": "system-ui, sans-serif", "font_size": 14, "fill": INK}
    return _element("svg", "\n".join(content), **frame, **font) + "\n"
