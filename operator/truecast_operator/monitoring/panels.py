"""Converts panels to Grafana's JSON, and positions them on the dashboard's grid."""

import itertools
from collections.abc import Iterable, Iterator
from enum import StrEnum
from string import ascii_uppercase
from typing import NamedTuple

from truecast_operator.kube.kinds import Object

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}

_GRID_WIDTH, _COLUMNS, _HEIGHT = 24, 3, 8


class View(StrEnum):
    """Grafana's names for the types of panel."""

    GRAPH = "timeseries"
    NUMBER = "stat"
    BARS = "bargauge"


_CURRENT = {"reduceOptions": {"calcs": ["lastNotNull"]}}
_OPTIONS: dict[View, Object] = {
    View.GRAPH: {"tooltip": {"mode": "multi", "sort": "desc"}},
    View.NUMBER: _CURRENT | {"colorMode": "none", "graphMode": "none", "textMode": "value_and_name"},
    View.BARS: _CURRENT | {"orientation": "horizontal", "displayMode": "basic", "sizing": "manual", "maxVizHeight": 24},
}


class Panel(NamedTuple):
    title: str
    description: str
    queries: dict[str, str]
    """Maps each legend to its PromQL query."""

    unit: str = "short"
    view: View = View.GRAPH


class Row(NamedTuple):
    title: str
    panels: Iterable[Panel]


def page(uid: str, title: str, since: str, variables: Iterable[Object], rows: Iterable[Row]) -> Object:
    source = {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"}
    return {
        "uid": uid,
        "title": title,
        "tags": ["truecast"],
        "links": [{"type": "dashboards", "tags": ["truecast"]}],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": since, "to": "now"},
        "templating": {"list": [source, *variables]},
        "panels": list(_layout(rows)),
    }


def label_variable(label: str, series: str) -> Object:
    return {
        "name": label,
        "label": label.capitalize(),
        "type": "query",
        "datasource": DATASOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,  # whenever the time range changes
        "sort": 1,
    }


def _layout(rows: Iterable[Row]) -> Iterator[Object]:
    ids, width, y = itertools.count(1), _GRID_WIDTH // _COLUMNS, 0
    for row in rows:
        heading = {"x": 0, "y": y, "w": _GRID_WIDTH, "h": 1}
        yield {"id": next(ids), "type": "row", "title": row.title, "collapsed": False, "gridPos": heading}
        top = y + 1
        for index, panel in enumerate(row.panels):
            line, column = divmod(index, _COLUMNS)
            place = {"x": column * width, "y": top + line * _HEIGHT, "w": width, "h": _HEIGHT}
            yield {"id": next(ids), **_panel(panel), "gridPos": place}
            y = place["y"] + _HEIGHT


def _panel(panel: Panel) -> Object:
    defaults, query_type = {"unit": panel.unit, "min": 0}, {}
    if panel.view is not View.GRAPH:
        query_type = {"instant": True, "range": False}
        # Otherwise Grafana colours a value above 80 red.
        defaults |= {"color": {"mode": "fixed", "fixedColor": "blue"}}
    return {
        "type": panel.view.value,
        "title": panel.title,
        "description": panel.description,
        "datasource": DATASOURCE,
        "targets": [
            {"refId": letter, "expr": query, "legendFormat": legend, **query_type}
            for letter, (legend, query) in zip(ascii_uppercase, panel.queries.items(), strict=False)
        ],
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": _OPTIONS[panel.view],
    }
