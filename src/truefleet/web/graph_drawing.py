"""Position a run graph's nodes and edges."""

import textwrap
from itertools import pairwise

from msgspec import Struct

from truefleet.records.run_graph import START, RunEdge, RunGraph, RunNode
from truefleet.web.graph_layout import GraphLayout, Point

Pair = tuple[str, str]
WIDTH, HEIGHT = 148, 54  # in pixels
LETTER, LINE, LABEL_LETTERS = 7, 13, 11


class Box(Struct, frozen=True):
    node: RunNode
    x: float  # of the box's centre
    y: float


class Arrow(Struct, frozen=True):
    edge: RunEdge
    path: str
    lines: list[str]  # of the arrow's label
    x: float
    y: float
    is_back: bool


class Drawing(Struct, frozen=True):
    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]


def draw(chart: RunGraph, *, is_upright: bool) -> Drawing:
    """Lay out a graph. Each edge passes through a vertex of its own, which reserves space for its label."""

    def oriented(point: Point) -> Point:
        one, other = point[::-1] if is_upright else point
        return round(one, 1), round(other, 1)

    names = {name: number for number, name in enumerate(chart.nodes)}
    edges = [pair for pair in chart.edges if set(pair) <= names.keys()]
    back, middles = _back_edges(edges), {pair: number for number, pair in enumerate(edges, len(names))}
    ends = {pair: [names[name] for name in (pair[::-1] if pair in back else pair)] for pair in edges}
    labels = {pair: _lines(chart.edges[pair].label) for pair in edges}
    links = [(ends[pair][0], middles[pair]) for pair in edges]
    links += [(middles[pair], ends[pair][1]) for pair in edges if pair[0] != pair[1]]
    reached = _walk(edges, [START])[0]
    links += [(names[START], number) for name, number in names.items() if name not in reached]
    sizes = [oriented((WIDTH, HEIGHT))] * len(names)
    sizes += [oriented((LETTER * max(map(len, lines), default=0), LINE * len(lines))) for lines in labels.values()]
    layout, reach = GraphLayout(links, sizes), sizes[0][0] / 2 + 2

    arrows = []
    for pair in edges:
        (source, to), (along, across) = ends[pair], layout.at[middles[pair]]
        # Keep a backward edge clear of the forward ones.
        shift, far_shift = (14 * (pair in back) * (1 if across >= layout.at[end][1] else -1) for end in (source, to))
        first = (layout.at[source][0] + reach, layout.at[source][1] + shift)
        if source == to:
            points = [first, (along, across + shift), (along, across - shift), (first[0], first[1] - 2 * shift)]
        else:
            last = (layout.at[to][0] - reach, layout.at[to][1] + far_shift)
            points = [first, *layout.between(source, middles[pair], to), last]
        start, *bends = map(oriented, _curve(points[::-1] if pair in back else points))
        path = f"M{start[0]},{start[1]} C{' '.join(f'{x},{y}' for x, y in bends)}"
        arrows.append(Arrow(chart.edges[pair], path, labels[pair], *oriented((along, across)), pair in back))
    boxes = [Box(chart.nodes[name], *oriented(layout.at[number])) for name, number in names.items()]
    return Drawing(*oriented(layout.extent), boxes, arrows)


def _lines(label: str) -> list[str]:
    """Wrap a label's signal into lines. The label's checks are shown in the tooltip instead."""
    signal = label.partition(" · ")[0]
    return textwrap.wrap(signal, LABEL_LETTERS + 3 * (" " not in signal), max_lines=3, placeholder="…")


def _curve(points: list[Point]) -> list[Point]:
    """Turn points into Bézier segments that leave and arrive along the flow."""
    bends = ((((a + c) / 2, b), ((a + c) / 2, d), (c, d)) for (a, b), (c, d) in pairwise(points))
    return [points[0], *(point for bend in bends for point in bend)]


def _walk(edges: list[Pair], roots: list[str]) -> tuple[set[str], set[Pair]]:
    """Search depth first, and return the nodes reached and the edges that close a loop."""
    seen: set[str] = set()
    back = set()

    def visit(name: str, path: frozenset[str]) -> None:
        seen.add(name)
        for source, to in edges:
            if source == name and to in path:
                back.add((source, to))
            elif source == name and to not in seen:
                visit(to, path | {to})

    for root in roots:
        if root not in seen:
            visit(root, frozenset([root]))
    return seen, back


def _back_edges(edges: list[Pair]) -> set[Pair]:
    return _walk(edges, [START, *(source for source, _ in edges)])[1]
