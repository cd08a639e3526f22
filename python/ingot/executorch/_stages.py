"""Groups the supported nodes of a graph into as few partitions as can run one after another.

Every node gets a stage. The unsupported nodes of a stage run first, and then its supported nodes as one
partition. Stages never fall along an edge, and rise along one that leaves a partition, so there is no cycle.
"""

import math
from collections.abc import Collection, Iterable

from torch.fx import Graph, Node

from ingot.executorch._nodes import is_getitem


def _earliest_stages(graph: Graph, supported: Collection[Node]) -> dict[Node, int]:
    stages: dict[Node, int] = {}
    for node in graph.nodes:
        stages[node] = max(
            (
                stages[source] + (source in supported and node not in supported)
                for source in node.all_input_nodes
            ),
            default=0,
        )
    return stages


def _made_from(graph: Graph, static: Collection[Node]) -> set[Node]:
    """The nodes that depend on nothing but static data."""
    nodes = set(static)
    for node in graph.nodes:
        if node.op in ("call_function", "get_attr") and nodes.issuperset(node.all_input_nodes):
            nodes.add(node)
    return nodes


def _with_its_results(node: Node) -> list[Node]:
    return [node, *filter(is_getitem, node.users)]


def form_partitions(
    graph: Graph, supported: Collection[Node], static: Collection[Node], groups: Iterable[Collection[Node]]
) -> list[list[Node]]:
    """Partitions of `supported`, which holds the getitem nodes of its calls, each in the graph's order.

    Work on `static` data moves to the partition that uses the result, or a transposed weight would be passed
    from one delegate to the next. The nodes of each of `groups` are brought together where that is possible.
    """
    stages = _earliest_stages(graph, supported)
    wanted: dict[Node, float] = dict.fromkeys(_made_from(graph, static), math.inf)
    for group in groups:
        wanted.update(dict.fromkeys(group, max(stages[node] for node in group)))

    for node in reversed(graph.nodes):
        if node not in supported or is_getitem(node):
            continue
        members = _with_its_results(node)
        users = [
            user for member in members for user in member.users if user not in members and user.op != "output"
        ]
        latest = min((stages[user] - (user not in supported) for user in users), default=math.inf)
        stage = min(latest, max(wanted.get(member, stages[member]) for member in members))
        if stage != math.inf:
            stages.update(dict.fromkeys(members, int(stage)))

    partitions: dict[int, list[Node]] = {}
    for node in graph.nodes:
        if node in supported:
            partitions.setdefault(stages[node], []).append(node)
    return [partitions[stage] for stage in sorted(partitions)]
