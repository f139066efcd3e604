"""Where in a document pydantic found a fault."""

from typing import Any


def path_within(document: Any, location: tuple[int | str, ...]) -> list[int | str]:
    """Pydantic's location also names the branch of each union, which is no place in the document."""
    path: list[int | str] = []
    for position, step in enumerate(location, 1):
        in_list = isinstance(document, list) and isinstance(step, int) and step < len(document)
        is_last = position == len(location)
        if in_list or (isinstance(document, dict) and step in document and (is_last or step != document.get("type"))):
            document = document[step]
            path.append(step)
        elif is_last and isinstance(document, dict) and step != document.get("type"):
            path.append(step)  # a field that is missing
    return path
