"""A `BaseStore` whose items are records, and whose threads are sessions."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    get_text_at_path,
    validate_op_namespace,
)

from rescind._adapters import store_items
from rescind._adapters.runners import agent_in
from rescind._adapters.store_items import Namespace, Version
from rescind._client import calls
from rescind._handles.agent import Agent, Session
from rescind._handles.space import Space
from rescind.langgraph._graph import running
from rescind.langgraph._items import Items
from rescind.langgraph._matching import as_json, compile_filter, fits
from rescind.langgraph._threads import Owner, Threads
from rescind_schema import limits
from rescind_schema.api.queries import PASSAGE_BREAK
from rescind_schema.api.records import Record
from rescind_schema.errors import Invalid, Unavailable
from rescind_schema.stored.vocabulary import State
from rescind_schema.values import check_json

#: Each further look needs another write to land between two reads that follow at once.
_LOOKS = 20


class Store(BaseStore):
    """LangGraph's long-term memory, with each item a record that can be taken back.

    Inside a graph, all that a thread puts is linked to the items that it has read, which are those
    that a `get` or a `search` returned. Values are JSON. The last put wins, and a batch's puts
    commit together. Stores with different agents are different sources. Where they disagree, what
    the owner has said later wins, and otherwise the loser raises `Rejected`.

    A query orders the items and excludes none: matches come first, then the rest, latest first.
    `list_namespaces`, and a search whose query does not fill the page, scan the whole space. Unlike
    in `InMemoryStore`, results without a query come latest first, an empty namespace is not listed,
    and `$gt`, `$gte`, `$lt` and `$lte` also compare texts.

    Args:
        space: Where the items are kept. Each `thread_id` names a session there.
        agent: The agent that reads and writes them.
        owner: Whom the items are about: a name, or a function of a run's config. An owner reads its
            own items and unowned ones. Its puts and deletes hide an unowned item from itself alone.
        index: Its `fields` are the paths that a query searches; by default, every value. `embed` is
            refused: to search by meaning, open the ledger with `embedder=`.
        ttl: `default_ttl` in minutes, and `refresh_on_read`. The store never returns an expired
            item, but the ledger and its gate learn of the expiry only when you call `sweep_ttl`.
    """

    supports_ttl = True

    def __init__(
        self,
        space: Space,
        *,
        agent: str = "assistant",
        owner: Owner = None,
        index: IndexConfig | None = None,
        ttl: TTLConfig | None = None,
    ) -> None:
        if index and "embed" in index:
            raise Invalid(
                "the ledger embeds, so that erasing reaches the vectors: leave `embed` out of "
                "`index`, and open the ledger with embedder=..."
            )
        self._agent = agent_in(space, agent)
        self._threads = Threads(self._agent, owner)
        self._fields = (index or {}).get("fields")
        self.ttl_config = ttl

    def session(self) -> Session:
        """The session of the thread that is running, to `act` through or `observe` in."""
        return self._threads.session(running())

    def record(self, namespace: Namespace, key: str) -> Record | None:
        """The record behind an item, to revoke or trace, or None. It counts as a read.

        Args:
            namespace: The item's namespace.
            key: The item's key.
        """
        caller = self._caller()
        found = caller.get(GetOp(tuple(namespace), key, refresh_ttl=False))
        return found[0].record if found else None

    def sweep_ttl(self) -> int:
        """Delete the expired items, and say how many. Until then only the store hides them."""
        items = self._caller().items
        # An owner's store cannot delete for everybody.
        own = [v for v in items.holders(()) if v.record.owner == items.owner]
        expired = [version for version in own if items.expired(version)]
        deletes = [
            store_items.describe(v.namespace, v.key, None, "")
            | {"owner": items.owner, "replaces": v.record}
            for v in expired
        ]
        swept = 0
        for start in range(0, len(deletes), limits.PAGE_ITEMS):
            # `replaces` makes a delete fail, and not win, if the item was put again meanwhile.
            page = deletes[start : start + limits.PAGE_ITEMS]
            swept += sum(not r.reason for r in self._agent.remember_many(page, partial=True))
        return swept

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads see the store as it was before the batch. Its puts commit together."""
        ops = [_with_tuples(op) for op in ops]
        for op in ops:
            validate_op_namespace(op)
        last_puts = {(op.namespace, op.key): op for op in ops if isinstance(op, PutOp)}
        memories = [self._describe(op) for op in last_puts.values()]
        caller = self._caller()
        results = [caller.answer(op) for op in ops]
        if memories:
            caller.write(memories)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """As `batch`."""
        return await asyncio.to_thread(self.batch, list(ops))

    def _describe(self, op: PutOp) -> dict[str, Any]:
        if op.value is None:
            return store_items.describe(op.namespace, op.key, None, "")
        if not isinstance(op.value, Mapping):
            raise Invalid(f"an item's value is a dict, not a {type(op.value).__name__}")
        value = as_json(dict(op.value))
        check_json(value, "the item")
        if op.ttl is not None and not (isinstance(op.ttl, int | float) and op.ttl > 0):
            raise Invalid(f"ttl is a number of minutes above 0, not {op.ttl!r}")
        fields = self._fields if op.index is None else op.index or []
        if fields is None or "$" in fields:
            text = store_items.words(value)
        else:
            text = PASSAGE_BREAK.join(t for path in fields for t in get_text_at_path(value, path))
        return store_items.describe(op.namespace, op.key, value, text, op.ttl)

    def _caller(self) -> "_Caller":
        return _Caller(self._threads, running())


class _Caller:
    """One call's reads. Only what they return is given to the session, not all that they sift."""

    def __init__(self, threads: Threads, config: RunnableConfig | None) -> None:
        self._threads, self._config = threads, config
        self.session = threads.session(config) if threads.thread(config).name else None
        # A helper's session has its caller's owner, even if the store was given none.
        owner = threads.owner_of(config) or (self.session.owner if self.session else None)
        self.items = Items(threads.agent, owner)

    def write(self, memories: list[dict[str, Any]]) -> None:
        writer: Session | Agent = self.session or self._threads.agent
        common: dict[str, Any] = {"owner": self.items.owner}
        run = self._threads.thread(self._config).run
        if run and self.session and self.session._opened.tainted:
            # An agent later in the graph will rebuild the session. Until then the run's key stands
            # for all that the run holds, which is nothing that was taken back.
            writer, common["parents"] = self.session.agent, [run.fresh_key().id]
        writer.remember_many(memory | common for memory in memories)

    def answer(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            return next((Item(**_fields(version)) for version in self.get(op)), None)
        if isinstance(op, SearchOp):
            return [SearchItem(**_fields(v), score=v.record.score) for v in self._search(op)]
        if isinstance(op, ListNamespacesOp):
            return self._namespaces(op)
        if isinstance(op, PutOp):
            return None
        raise Invalid(f"{type(op).__name__} is not an operation of a store")

    def get(self, op: GetOp) -> list[Version]:
        def find() -> list[Version]:
            version = self.items.holder(op.namespace, op.key)
            if version and version.value is None and version.record.state is State.ACTION_SAFE:
                # A thread that has seen the delete no longer rests on the item at the gate.
                self._give([version])
            return [version] if version and self.items.present(version) else []

        return self._serve(find, refresh=op.refresh_ttl)

    def _search(self, op: SearchOp) -> list[Version]:
        _check_page(op)
        matches = compile_filter(as_json(op.filter or {}))

        def find() -> list[Version]:
            passing = (v for v in self._candidates(op) if matches(v.value))
            present = filter(self.items.present, passing)
            return list(islice(present, op.offset, op.offset + op.limit))

        return self._serve(find, refresh=op.refresh_ttl)

    def _candidates(self, op: SearchOp) -> Iterator[Version]:
        """As in LangGraph's stores, a query orders and does not exclude: the rest follow."""
        ranked = set()
        for version in self.items.ranked(op.namespace_prefix, op.query) if op.query else ():
            ranked.add((version.namespace, version.key))
            yield version
        rest = self.items.holders(op.namespace_prefix)
        yield from (version for version in rest if (version.namespace, version.key) not in ranked)

    def _namespaces(self, op: ListNamespacesOp) -> list[Namespace]:
        _check_page(op)
        with calls.outside():
            in_use = {v.namespace for v in self.items.holders(()) if self.items.present(v)}
        fitting = (n for n in in_use if all(fits(n, each) for each in op.match_conditions or ()))
        return sorted({namespace[: op.max_depth] for namespace in fitting})[op.offset :][: op.limit]

    def _serve(self, find: Callable[[], list[Version]], *, refresh: bool) -> list[Version]:
        """Look again if an item changed or was taken back before the session could be given it."""
        for _ in range(_LOOKS):
            with calls.outside():
                found = find()
            if self._give(found):
                with calls.outside():
                    self.items.refresh(found if refresh else ())
                return found
        raise Unavailable("the items kept changing while they were read; try again")

    def _give(self, versions: list[Version]) -> bool:
        if not versions or not (self.session or calls.current()):
            return True
        # In another framework's tool there is no thread, and a read counts for that tool's result.
        reader = self.session or self._threads.agent
        given: set[str] = set()
        for start in range(0, len(versions), limits.PAGE_ITEMS):
            ids = [version.record.id for version in versions[start : start + limits.PAGE_ITEMS]]
            given |= {r.id for r in reader.get_many(ids)}
        return len(given) == len(versions)


def _with_tuples(op: Op) -> Op:
    """A namespace that has been through JSON is a list, which LangGraph's SQL stores accept."""
    if isinstance(op, GetOp | PutOp) and isinstance(op.namespace, list):
        return op._replace(namespace=tuple(op.namespace))
    if isinstance(op, SearchOp) and isinstance(op.namespace_prefix, list):
        return op._replace(namespace_prefix=tuple(op.namespace_prefix))
    return op


def _check_page(op: SearchOp | ListNamespacesOp) -> None:
    if op.limit < 0 or op.offset < 0:
        raise Invalid("limit and offset cannot be negative")


def _fields(version: Version) -> dict[str, Any]:
    time = version.record.created_at
    return {
        "namespace": version.namespace,
        "key": version.key,
        "value": version.value,
        "created_at": time,
        "updated_at": time,
    }
