"""Building markup as a tree, so that text can never become a tag."""

from xml.etree.ElementTree import Element, SubElement

from truecast.client.terminal import printable


def add(parent: Element, tag: str, text: str | None = None, css: str = "", **attributes: str | float) -> Element:
    named = {name: value if isinstance(value, str) else f"{value:.1f}" for name, value in attributes.items()}
    element = SubElement(parent, tag, named | ({"class": css} if css else {}))
    element.text = text and printable(text)
    return element
