"""Compile every routing mode to nodes and guarded edges, the one form that is run, checked and drawn."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from truefleet.core.pipeline import Orchestration
from truefleet.core.pipeline.routing import Condition, Guarded, Route, Termination

END, MANAGER = "", "(manager)"
DEFAULT_TURNS, DEFAULT_ROUNDS = 10, 20


class GraphNode(Struct, frozen=True):
    """A node."""

    id: str
    agent: str
    is_terminal: bool = False
    is_critic: bool = False  # it sees only the task and what was just made, and changes nothing
    validators: tuple[str, ...] = ()


class GraphEdge(Struct, frozen=True):
    """An edge. One with no signal and no condition is taken when no other is."""

    source: str
    target: str
    signal: str = ""
    condition: Condition | None = None
    guard: Guarded = Guarded()
    rounds: int = 0  # reaching it this many times refutes the run
    is_fallback: bool = False  # taking it counts as a bad turn

    @property
    def trigger(self) -> str:
        return f"{self.condition.field_} is {self.condition.equals}" if self.condition else self.signal

    @property
    def label(self) -> str:
        return " · ".join(filter(None, [self.trigger, *self.guard.validators, *self.guard.contracts]))


class Graph:
    def __init__(self, spec: Orchestration) -> None:
        self.spec = spec
        self.mode = spec.selection.type
        self.endings = [each for each in spec.termination.flat() if each.type in ("regex", "keyword")]
        self.nodes: dict[str, GraphNode] = {}
        self.edges: list[GraphEdge] = []
        auditor = spec.verifier and spec.verifier.agent_name
        self.names = [each.name for each in spec.agents if each.name != auditor]
        self.entry = self._compile()

    @cached_property
    def most_turns(self) -> int:
        selection = self.spec.selection
        usual = DEFAULT_ROUNDS if self.mode == "magentic" else max(DEFAULT_TURNS, len(self.nodes) + 2)
        if selection.adversarial:
            usual = len(self.nodes) * (selection.adversarial.rounds + 2)
        limits = [each.max_iterations for each in self.spec.termination.flat()]
        limits += [selection.magentic.max_round_count] if selection.magentic else []
        return min(filter(None, limits), default=usual)

    @cached_property
    def signals(self) -> set[str]:
        return {edge.signal for edge in self.edges if edge.signal}

    @cached_property
    def _edges_from(self) -> dict[str, list[GraphEdge]]:
        return {name: [edge for edge in self.edges if edge.source == name] for name in (*self.nodes, MANAGER)}

    def edges_from(self, name: str) -> list[GraphEdge]:
        return self._edges_from.get(name, [])

    def endings_for(self, agent: str) -> list[Termination]:
        return [each for each in self.endings if not each.agent_names or agent in each.agent_names]

    def ended_by(self, edge: GraphEdge) -> list[Termination]:
        """Return the endings that an edge triggers.

        A partial match of its keyword counts only on an edge that leads no further, so "NOT APPROVED" ends nothing.
        """
        node, target = self.nodes.get(edge.source), self.nodes.get(edge.target)
        word = edge.condition.equals if edge.condition else edge.signal
        if not (node and word):
            return []
        is_last = not target or target is node or target.is_terminal
        return [each for each in self.endings_for(node.agent) if matches(each, word, in_part=is_last)]

    def destination(self, edge: GraphEdge) -> str:
        """Return where an edge leads. After an ending, only a terminal node still gets a turn."""
        target = self.nodes.get(edge.target)
        return END if self.ended_by(edge) and not (target and target.is_terminal) else edge.target

    def open_endings(self, node: GraphNode) -> list[Termination]:
        """Return the node's endings that none of its edges triggers. The others are reached only through that edge."""
        gated = [ending for edge in self.edges_from(node.id) for ending in self.ended_by(edge)]
        return [each for each in self.endings_for(node.agent) if each not in gated]

    def reachable(self, start: str, *, without: str | None = None) -> list[str]:
        """Return the nodes reachable from `start`, nearest first."""
        found = [start]
        for name in found:
            found += {edge.target: 0 for edge in self.edges_from(name) if edge.target not in (*found, without)}
        return found

    def join(self, edges: Sequence[GraphEdge]) -> str:
        """Return where branches rejoin: the nearest node that all of them reach and that starts none of them."""
        starts = [edge.target for edge in edges]
        paths = [self.reachable(start, without=edges[0].source) for start in starts]
        shared = [name for name in paths[0] if name not in starts and all(name in path for path in paths)]
        return min(shared, key=lambda name: max(path.index(name) for path in paths), default=END)

    def _compile(self) -> str:
        selection, names = self.spec.selection, self.names
        if machine := selection.state_machine:
            for name, state in machine.states.items():
                self._add(name, state.agent, state.terminal or not (state.transitions or self.endings))
                self.edges += [GraphEdge(name, each.to, each.signal, None, each) for each in state.transitions]
            return machine.initial
        if graph := selection.graph:
            self.edges += [GraphEdge(each.source, each.to, each.keyword, each.condition, each) for each in graph.edges]
            for node in graph.nodes:
                is_last = not (self.endings or any(edge.source == node.id for edge in self.edges))
                self.nodes[node.id] = GraphNode(node.id, node.agent, node.terminal or is_last, False, node.validators)
            return graph.entry_node or graph.nodes[0].id
        if selection.adversarial:
            return self._stages()
        for name in names:
            self._add(name, name)
        if self.mode in ("llm", "magentic"):
            self.edges += [edge for name in names for edge in (GraphEdge(MANAGER, name), GraphEdge(name, MANAGER))]
            self.edges += [GraphEdge(MANAGER, END)] * (self.mode == "magentic" or not self.endings)
            return MANAGER
        if self.mode in ("keyword", "structured"):
            first = selection.default_agent or names[0]
            self.edges += [edge for name in names for edge in self._routed(name, first)]
            return first
        last = names[0] if self.mode == "roundrobin" or self.endings else END
        self.edges += map(GraphEdge, names, [*names[1:], last])
        return names[0]

    def _add(self, name: str, agent: str, is_terminal: bool = False) -> None:
        self.nodes[name] = GraphNode(name, agent, is_terminal)

    def _routed(self, name: str, default: str) -> Iterator[GraphEdge]:
        own = next(each.routes or () for each in self.spec.agents if each.name == name)
        shared = (each for each in self.spec.selection.routes if name in each.source_agents or not each.source_agents)
        routes: list[Route] = [*own, *shared]
        for route in routes:
            is_end = route.agent == name and (name in route.source_agents or route in own) and not self.endings
            yield GraphEdge(name, END if is_end else route.agent, route.keyword, route.condition, route)
        if self.mode == "keyword" and all(route.keyword for route in routes):
            yield GraphEdge(name, default, is_fallback=bool(routes))

    def _stages(self) -> str:
        adversarial = self.spec.selection.adversarial
        assert adversarial
        makers = [f"{stage.generator} {number}" for number, stage in enumerate(adversarial.stages, 1)]
        for number, stage in enumerate(adversarial.stages, 1):
            maker, after = [*makers, END][number - 1 : number + 1]
            self._add(maker, stage.generator)
            critic = f"{stage.critic} on {number}"
            self.edges.append(GraphEdge(maker, critic if stage.critic else after, guard=stage))
            if stage.critic:
                self.nodes[critic] = GraphNode(critic, stage.critic, is_critic=True)
                self.edges += [
                    GraphEdge(critic, after, adversarial.pass_keyword),
                    GraphEdge(critic, maker, rounds=adversarial.rounds),
                ]
        return makers[0]

    def drawn_edges(self) -> list[tuple[str, str, str]]:
        """Return each edge as (from, to, label), including every edge to the end."""
        drawn = [(edge.source, self.destination(edge), edge.label) for edge in self.edges if not edge.is_fallback]
        for node in self.nodes.values():
            labels = [[each.keyword or each.pattern, *each.validators] for each in self.open_endings(node)]
            drawn += [(node.id, END, " · ".join(each)) for each in ([node.validators] if node.is_terminal else labels)]
        return drawn

    def mermaid(self) -> str:
        ids = {name: f"n{number}" for number, name in enumerate([*self.nodes, MANAGER])} | {END: "done"}
        shown = {
            name: node.agent if name == node.agent else f"{name}: {node.agent}" for name, node in self.nodes.items()
        }
        shown |= {MANAGER: "Manager"} if self.entry == MANAGER else {}
        lines = ["flowchart TD", "task((Task))", *(f'{ids[name]}["{_escaped(text)}"]' for name, text in shown.items())]
        lines += ['done(["Done"])', f"task --> {ids[self.entry]}"]
        for source, target, label in self.drawn_edges():
            text = f'|"{_escaped(label)}"|' if label else ""
            lines.append(f"{ids[source]} -->{text} {ids[target]}")
        return "\n    ".join(lines)


def matches(ending: Termination, text: str, *, in_part: bool = False) -> bool:
    pattern = ending.pattern or rf"^{re.escape(ending.keyword)}$"
    is_anchored = "^" in pattern.replace("[^", "")
    return bool((re.search if in_part or is_anchored else re.fullmatch)(pattern, text))


def _escaped(text: str) -> str:
    return re.sub(r"[^\w ·:.,/-]", lambda found: f"#{ord(found[0])};", text)
