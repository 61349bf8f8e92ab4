"""A checkpointer around any other, which seals what that stores under keys in the ledger."""

import asyncio
import builtins
import copy
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any, Self, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.constants import START

from rescind._adapters import runners
from rescind._adapters.offload import awaitable, finish, inline
from rescind._handles.space import Space
from rescind.langgraph import _envelopes, _marks, _supplied
from rescind.langgraph._contents import MESSAGES, fields_of
from rescind.langgraph._loading import CALLER, Listing, Loader
from rescind.langgraph._runs import Due, Run, Runs
from rescind.langgraph._threads import Owner, Threads
from rescind.langgraph._upkeep import able_as
from rescind_schema.errors import Invalid, NotFound, SessionTainted

_Writes = Sequence[tuple[str, Any]]


class Saver(BaseCheckpointSaver[Any]):
    """A revocation withholds the checkpoints that it reaches, and an erasure destroys them.

    A thread whose latest checkpoint is withheld stands where its last clean run left it, with what
    callers have supplied since. A run that a revocation overtakes can finish, but cannot be
    resumed. To go on from within a run, pick a checkpoint from `get_state_history`.

    The keys are listed as `read` actions of the tool `rescind.seal`. Thread ids, channel names,
    steps and run ids are not encrypted. `TranscriptChannel` is not supported. `prune` passes over a
    thread whose latest checkpoint is withheld.

    Args:
        space: Where the keys are kept. Each `thread_id` names a session there.
        inner: The checkpointer that stores the sealed checkpoints. What it held before it was
            wrapped is still read. That stays in the clear, even after an erasure, until you call
            `delete_thread`.
        agent: The agent that opens the sessions, and admits the graph's other agents to them.
        owner: Whom a thread is about: a name, or a function of a run's config.
    """

    def __new__(cls, space: Any = None, inner: Any = None, **options: Any) -> Self:
        """LangGraph tells what a checkpointer can do by its class."""
        classes: tuple[Any, Any] = cls, type(inner)
        return cast(Self, object.__new__(able_as(*classes)))

    def __init__(
        self,
        space: Space,
        inner: BaseCheckpointSaver[Any],
        *,
        agent: str = "assistant",
        owner: Owner = None,
    ) -> None:
        if not isinstance(inner, BaseCheckpointSaver):
            raise Invalid(
                f"give a checkpointer such as InMemorySaver(), not a {type(inner).__name__}"
            )
        super().__init__(serde=inner.serde)
        self._space, self._inner = space, inner
        self._threads, self._runs = Threads(runners.agent_in(space, agent), owner), Runs()

    @property
    def _loader(self) -> Loader:
        return Loader(self.serde, self._threads, self._runs)

    @property
    def config_specs(self) -> builtins.list[Any]:
        """Those of the inner checkpointer."""
        return self._inner.config_specs

    def get_next_version(self, current: Any, channel: None) -> Any:
        """That of the inner checkpointer."""
        return self._inner.get_next_version(current, channel)

    def with_allowlist(self, extra_allowlist: Collection[tuple[str, ...]]) -> "Saver":
        """A copy that may also deserialise these types."""
        clone = copy.copy(self)
        clone._inner = self._inner.with_allowlist(extra_allowlist)
        clone.serde = clone._inner.serde
        return clone

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """A thread's state. Raises `NotFound` if the config names a withheld checkpoint."""
        return finish(self._loader.load(config, awaitable(self._inner.get_tuple), inline))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """As `get_tuple`."""
        return await self._loader.load(config, self._inner.aget_tuple, asyncio.to_thread)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """The inner checkpointer's checkpoints, less those that are withheld or erased."""
        listing = Listing(filter, limit)
        for asked in listing.requests():
            for stored in self._inner.list(config, before=before, **asked):
                if listing.wants(stored) and (opened := listing.take(self._loader.open(stored))):
                    yield opened

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """As `list`."""
        listing = Listing(filter, limit)
        for asked in listing.requests():
            async for stored in self._inner.alist(config, before=before, **asked):
                if listing.wants(stored):
                    opened = await asyncio.to_thread(self._loader.open, stored)
                    if opened := listing.take(opened):
                        yield opened

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Seal a checkpoint's values and metadata, and store it."""
        if due := self._due(config):
            due.wait()
        sealed = self._seal(config, checkpoint, metadata, new_versions)
        return self._inner.put(config, *sealed, new_versions)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """As `put`."""
        if due := self._due(config):
            await due.wait_on_loop()
        sealed = await asyncio.to_thread(self._seal, config, checkpoint, metadata, new_versions)
        return await self._inner.aput(config, *sealed, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: _Writes, task_id: str, task_path: str = ""
    ) -> None:
        """Seal what a task wrote, and store it."""
        if due := self._due(config):
            due.wait()
        sealed = self._seal_writes(config, writes, task_id, task_path)
        if get_checkpoint_id(config):  # A thread with no clean checkpoint has none to write on.
            self._inner.put_writes(config, sealed, task_id, task_path)

    async def aput_writes(
        self, config: RunnableConfig, writes: _Writes, task_id: str, task_path: str = ""
    ) -> None:
        """As `put_writes`."""
        if due := self._due(config):
            await due.wait_on_loop()
        sealed = await asyncio.to_thread(self._seal_writes, config, writes, task_id, task_path)
        if get_checkpoint_id(config):
            await self._inner.aput_writes(config, sealed, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        """Delete a thread's checkpoints, and start its session anew. The records stay."""
        self._inner.delete_thread(thread_id)
        self._start_anew(thread_id)

    async def adelete_thread(self, thread_id: str) -> None:
        """As `delete_thread`."""
        await self._inner.adelete_thread(thread_id)
        await asyncio.to_thread(self._start_anew, thread_id)

    def _start_anew(self, thread_id: str) -> None:
        with suppress(NotFound):
            self._space.session(str(thread_id)).rewind()

    def _run_at(self, config: RunnableConfig, space: str) -> Run | None:
        """For `Middleware` and `Store`: the run of a graph that has this checkpointer."""
        return self._runs.at(config) if space == self._space.name else None

    def _due(self, config: RunnableConfig) -> Due | None:
        return run.due if (run := self._runs.at(config)) else None

    def _seal(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> tuple[Checkpoint, CheckpointMetadata]:
        run = self._runs.at(config) or self._loader.new_run(config)
        self._runs.note(config, checkpoint["id"], run)
        values, source = checkpoint["channel_values"], metadata.get("source")
        is_root = not config["configurable"].get("checkpoint_ns")
        with run.lock:
            if is_root and source == "update":
                _supplied.stage(run, run.updates or (), edits=True)
                run.updates = []
                if run.attended and MESSAGES in new_versions:
                    _follow(run, values.get(MESSAGES))
            # An update takes in no pending writes, so what callers supplied earlier is still due.
            due = _supplied.still_due(run, values) if source == "update" else []
            kept = list(_supplied.take(self.serde, run, checkpoint, metadata)) if is_root else []
            if is_root and source == "input":
                _supplied.stage(run, fields_of(values.get(START)).items())
            changed = [(n, v) for n, v in values.items() if n in new_versions or not run.noted]
            opening = source == "input" or get_checkpoint_id(config) in run.openings
            run.openings.update([checkpoint["id"]] if source == "input" else ())
            key = run.key_for(changed, inputs=source in ("input", "update"), opening=opening)
            run.noted = run.noted or is_root
            notes = {"noted": not run.owed(), "behind": run.behind, "edits": run.edits, "due": due}
        whole = get_checkpoint_metadata(config, metadata)
        return (
            _envelopes.seal_checkpoint(self.serde, key, checkpoint),
            _envelopes.seal_metadata(self.serde, key, whole, notes, kept, attended=run.attended),
        )

    def _seal_writes(
        self, config: RunnableConfig, writes: _Writes, task_id: str, task_path: str
    ) -> _Writes:
        run = self._runs.at(config) or self._loader.new_run(config)
        opening = task_path.endswith(START)
        inputs = opening or task_id == CALLER
        with run.lock:
            if run.updates is not None:
                run.updates += writes
            elif task_id == CALLER and not config["configurable"].get("checkpoint_ns"):
                _supplied.stage(run, writes, early=True)
            key = run.key_for(writes, inputs=inputs, opening=opening, prompt=not opening)
        return [(name, _envelopes.seal(self.serde, key, value)) for name, value in writes]


def _follow(run: Run, history: Any) -> None:
    """An application's edit counts at once, since a worker may rebuild before the next turn."""
    chat = run.session()
    version = isinstance(history, list) and _marks.latest_mark(history).get("version", chat.id)
    if not run.behind and version == runners.version(chat._opened):
        with suppress(SessionTainted):
            chat.revise(map(_marks.as_turn, history))
