"""Comparing what processors wrote to Cassandra with a fold of the log from its first entry."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from rescind_schema.stored import codec, rows
from rescind_streams.cluster import Cluster
from rescind_streams.cluster.paged import PagedStore
from rescind_streams.cluster.snapshot import Snapshot
from rescind_streams.engine.loop import Stale
from rescind_streams.state.evolve import fold
from rescind_streams.state.store import MemoryStore


def caught_up(cluster: Cluster, space: str) -> bool:
    checkpoint = cluster.views.checkpoint(space, cluster.partition(space))
    beyond = next(cluster.storage(space).log.read(checkpoint.head.seq), None)
    return beyond is None and not checkpoint.due


def differences(cluster: Cluster, space: str) -> Iterator[str]:
    storage, folded = cluster.storage(space), MemoryStore()
    for data in storage.log.read(0):
        entry = codec.decode_entry(data)
        fold(folded, entry, codec.head_after(entry, data), lambda row: None)
    checkpoint = cluster.views.checkpoint(space, cluster.partition(space))
    paged = PagedStore(Snapshot(space, checkpoint, cluster.views, cluster.keys), lambda: None)
    loaded = {}
    with suppress(Stale):  # A page is missing, which the comparison shows.
        for key in folded.rows:
            loaded[key] = paged.row(key)
    yield from _compare("rows", loaded, folded.rows)

    def table(name: str, columns: str) -> list[tuple[Any, ...]]:
        found = cluster.database.stream(f"SELECT space, {columns} FROM {name}")
        return [row[1:] for row in found if row[0] == space]

    nodes = [row for row in folded.rows.values() if isinstance(row, rows.Node)]
    yield from _compare(
        "beliefs",
        {row[0]: row[1:] for row in table("beliefs", "id, state, tainted, erased")},
        {node.id: (node.state, node.tainted, node.erased) for node in nodes if not node.deed},
    )
    yield from _compare(
        "actions",
        {row[0]: (row[1], bool(row[2])) for row in table("actions", "id, outcome, repair")},
        {node.id: (node.outcome, node.irreversible) for node in nodes if node.deed},
    )
    yield from _compare(
        "lineage",
        dict.fromkeys(table("lineage", "parent, child"), True),
        {(parent, node.id): True for node in nodes for parent in node.parents + node.exposures},
    )
    erased = {row.id for row in folded.rows.values() if getattr(row, "erased", False)}
    held = [number for (number,) in table("keys", "id")]
    yield from (f"the vault has the key of erased row {n}" for n in erased.intersection(held))


def _compare(name: str, stored: Mapping[Any, Any], folded: Mapping[Any, Any]) -> Iterator[str]:
    for key in stored.keys() | folded.keys():
        if stored.get(key) != folded.get(key):
            yield f"{name} has {stored.get(key)} at {key}, and the log gives {folded.get(key)}"
