"""How Truecast's parts fit together."""

from scripts.pictures.svg import BLUE, FAINT, GREY, PALE, PALE_BLUE, arrow, picture, rectangle, text

BOX_HEIGHT = 56
TOP, MIDDLE, BOTTOM = 16, 142, 248
STEPS = [
    ("Compile", "schema to grammar"),
    ("Generate", "the engine, with drafts"),
    ("Repair", "values that were bent"),
    ("Validate", "against the schema"),
]


def box(x: int, y: int, width: int, name: str, detail: str, *, is_ours: bool = False) -> list[str]:
    middle = x + width / 2
    return [
        rectangle(x, y, width, BOX_HEIGHT, fill=PALE_BLUE if is_ours else PALE, stroke=BLUE if is_ours else GREY),
        text(middle, y + 24, name, text_anchor="middle", font_weight=600),
        text(middle, y + 42, detail, text_anchor="middle", font_size=11, fill=FAINT),
    ]


def drawing() -> str:
    across = BOX_HEIGHT // 2
    shapes = [
        *box(14, TOP, 150, "kubectl apply", "a StructuredModel"),
        arrow(f"M164 {TOP + across}H297"),
        *box(297, TOP, 186, "Operator", "tests, rolls out and scales", is_ours=True),
        arrow(f"M483 {TOP + across}H580"),
        *box(580, TOP, 166, "Prometheus", "alerts with runbooks"),
        arrow(f"M390 {TOP + BOX_HEIGHT}V110"),
        rectangle(130, 110, 616, 102, fill="none", stroke=BLUE, stroke_dasharray="4 3"),
        text(142, 131, "Each pod of a model", font_size=12, fill=BLUE),
        *box(14, MIDDLE, 94, "Client", "OpenAI's API"),
        arrow(f"M108 {MIDDLE + across}H140"),
        arrow(f"M208 {MIDDLE + BOX_HEIGHT}V{BOTTOM}"),
        *box(125, BOTTOM, 166, "Redis", "grammars for all pods"),
        arrow(f"M667 {MIDDLE + BOX_HEIGHT}V{BOTTOM}"),
        *box(496, BOTTOM, 250, "An answer that matches", "with each bent field named"),
    ]
    for number, (name, detail) in enumerate(STEPS):
        x = 140 + 153 * number
        shapes += box(x, MIDDLE, 137, name, detail, is_ours=True)
        shapes += [arrow(f"M{x - 16} {MIDDLE + across}H{x}")] if number else []
    return picture("How Truecast's parts fit together", BOTTOM + BOX_HEIGHT + 16, shapes)
