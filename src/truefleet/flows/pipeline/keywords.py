"""Find the route that a turn asks for. A keyword counts only as a `handoff` call or as a whole line."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from truefleet.core.code_fences import prose
from truefleet.core.governance import HANDOFF
from truefleet.core.pipeline.routing import Condition, Termination
from truefleet.flows.json_replies import first_valid_json
from truefleet.flows.pipeline.branch import TurnRecord
from truefleet.flows.pipeline.graph import Graph, GraphEdge, GraphNode, matches

WRITTEN_CALL = r"""`?handoff\((?:route_keyword\s*[:=]\s*)?["'](.+)["']\)`?"""  # by an engine that lacks our tools
BLOCKED = "BLOCKED"
NO_EDGE = "The reply has no routing keyword."


class Choice(Struct, frozen=True):
    edges: Sequence[GraphEdge] = ()  # several run side by side
    endings: Sequence[Termination] = ()  # that it matched
    problem: str = ""

    @property
    def signal(self) -> str:
        return self.edges[0].trigger if self.edges else ""

    @property
    def is_fallback(self) -> bool:
        return any(edge.is_fallback for edge in self.edges)


def lines_of(entry: TurnRecord) -> list[str]:
    """Return the non-empty lines of a reply, outside code blocks and without Markdown emphasis."""
    return [bare for text in prose(entry.turn.answer).splitlines() if (bare := text.strip().strip("*_# "))]


def words_of(entry: TurnRecord) -> list[str]:
    """Return the keywords of a turn's hand-off calls, or else its lines."""
    called = [
        tool_record.subject.strip()
        for tool_record in entry.turn.tool_records or ()
        if tool_record.tool == HANDOFF and tool_record.has_succeeded
    ]
    return called or [found[1] if (found := re.fullmatch(WRITTEN_CALL, text)) else text for text in lines_of(entry)]


def is_blocked(graph: Graph, node: GraphNode, entry: TurnRecord) -> bool:
    """Return whether the turn ends by saying that it is blocked, in our prompts' words or with fuseraft's keyword."""
    last = "".join(words_of(entry)[-1:])
    is_said = last == BLOCKED or bool(re.match(r"(?i)[-\s\"]*blocked[*_]*,? because\b", last))
    return is_said and all(edge.signal != BLOCKED for edge in graph.edges_from(node.id))


def choose(graph: Graph, node: GraphNode, entry: TurnRecord, *, may_end: bool) -> list[Choice]:
    """Return the routes that a turn asks for. The first that passes its checks is taken.

    Only a state machine can have several choices, and only a graph has parallel branches.
    """
    choice = _requested_route(graph, node, entry)
    if graph.mode == "graph" or not choice.edges:
        groups = [choice.edges]
    else:
        groups = [[edge] for edge in choice.edges[: None if graph.mode == "statemachine" else 1]]
    if may_end:
        return [
            replace(choice, edges=edges, endings=(edges and graph.ended_by(edges[0])) or choice.endings)
            for edges in groups
        ]
    if choice.endings and not (choice.edges or node.is_terminal):
        return [Choice(problem="A branch cannot end the run. Give one of its keywords.")]
    return [replace(choice, edges=edges, endings=()) for edges in groups]


def _requested_route(graph: Graph, node: GraphNode, entry: TurnRecord) -> Choice:
    if entry.turn.unfinished:
        return Choice(problem=f"Its turn stopped early: {entry.turn.unfinished}.")
    if node.is_terminal:
        return Choice(endings=graph.endings_for(node.agent))
    edges = graph.edges_from(node.id)
    words = dict.fromkeys(each for word in words_of(entry) for each in (word, word.rstrip(".!")))
    own = {edge.signal for edge in edges if edge.signal}
    found = [word for word in words if word in (graph.signals if graph.mode == "keyword" else own)]
    if len(found) > 1:
        return Choice(problem=f"It gave several keywords: {', '.join(found)}. Give exactly one.")
    if found and found[0] not in own:
        return Choice(problem=f"{found[0]} is not one of its keywords.")
    if found:
        return Choice([edge for edge in edges if edge.signal == found[0]])
    if met := _edges_meeting_condition([edge for edge in edges if edge.condition], entry.turn.answer):
        return Choice(met)
    endings = [each for each in graph.open_endings(node) if any(matches(each, word) for word in words)]
    plain = [edge for edge in edges if not edge.trigger and not (endings and edge.is_fallback)]
    return Choice(plain, endings) if plain or endings else Choice(problem=NO_EDGE)


def _edges_meeting_condition(edges: Sequence[GraphEdge], answer: str) -> list[GraphEdge]:
    """Return the edges that share the first condition which the reply's JSON meets."""
    try:
        value = first_valid_json(answer, lambda found: found) if edges else None
    except ValueError:
        return []
    first = next((edge.trigger for edge in edges if edge.condition and _holds(edge.condition, value)), None)
    return [edge for edge in edges if edge.trigger == first]


def _holds(condition: Condition, value: Any) -> bool:
    for key in condition.field_.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value is not None and str(value).lower() == condition.equals.lower()
