"""A checkpointer around any other, which seals what that stores under keys in the ledger."""

import asyncio
import builtins
import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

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

from rescind._adapters.offload import Offload, awaitable, finish, inline
from rescind._adapters.runners import agent_in
from rescind._handles.space import Space
from rescind.langgraph import _envelopes
from rescind.langgraph._runs import Run, Runs
from rescind.langgraph._threads import Owner, Threads
from rescind_schema.errors import Invalid, NotFound

_Fetch = Callable[[RunnableConfig], Awaitable[CheckpointTuple | None]]
_Writes = Sequence[tuple[str, Any]]

#: The task under which LangGraph writes what a caller sends in a `Command`.
_CALLER = "00000000-0000-0000-0000-000000000000"
#: A checkpointer may lack these. They move checkpoints whole, so they need no key.
_OPTIONAL = ("copy_thread", "delete_for_runs", "prune")


class Saver(BaseCheckpointSaver[Any]):
    """A revocation withholds the checkpoints that it reaches, and an erasure destroys them.

    A thread whose latest checkpoint is withheld stands where its last clean run left it. So a
    run that a revocation overtakes can finish, but cannot be resumed. To go on from within a run,
    pick a checkpoint from `get_state_history`.

    The keys are listed as `read` actions of the tool `rescind.seal`. Thread ids, channel names,
    steps and run ids are not encrypted. `TranscriptChannel` is not supported.

    Args:
        space: Where the keys are kept. Each `thread_id` names a session there.
        inner: The checkpointer that stores the sealed checkpoints. What it held before it was
            wrapped is still read. That stays in the clear, even after an erasure, until you call
            `delete_thread`.
        agent: The agent whose sessions the threads are.
        owner: Whom a thread is about: a name, or a function of a run's config.
    """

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
        self._threads, self._runs = Threads(agent_in(space, agent), owner), Runs()
        for name in (*_OPTIONAL, *(f"a{name}" for name in _OPTIONAL)):
            setattr(self, name, getattr(inner, name))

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
        return finish(self._load(config, awaitable(self._inner.get_tuple), inline))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """As `get_tuple`."""
        return await self._load(config, self._inner.aget_tuple, asyncio.to_thread)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """The inner checkpointer's checkpoints, less those that are withheld or erased."""
        listing = _Listing(filter, limit)
        for asked in listing.requests():
            for stored in self._inner.list(config, before=before, **asked):
                if listing.wants(stored) and (opened := listing.take(self._open(stored)[0])):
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
        listing = _Listing(filter, limit)
        for asked in listing.requests():
            async for stored in self._inner.alist(config, before=before, **asked):
                if listing.wants(stored):
                    opened, _ = await asyncio.to_thread(self._open, stored)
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
        return self._inner.put(config, *self._seal(config, checkpoint, metadata), new_versions)

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """As `put`."""
        sealed = await asyncio.to_thread(self._seal, config, checkpoint, metadata)
        return await self._inner.aput(config, *sealed, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: _Writes, task_id: str, task_path: str = ""
    ) -> None:
        """Seal what a task wrote, and store it."""
        sealed = self._seal_writes(config, writes, task_id)
        self._inner.put_writes(config, sealed, task_id, task_path)

    async def aput_writes(
        self, config: RunnableConfig, writes: _Writes, task_id: str, task_path: str = ""
    ) -> None:
        """As `put_writes`."""
        sealed = await asyncio.to_thread(self._seal_writes, config, writes, task_id)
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

    async def _load(
        self, config: RunnableConfig, fetch: _Fetch, offload: Offload
    ) -> CheckpointTuple | None:
        named = get_checkpoint_id(config)
        stored = latest = await fetch(config)
        # Without one of its writes, the latest checkpoint would have that task run again.
        opened, position = await offload(self._open, stored, whole=not named)
        if named and stored and not opened:
            raise NotFound(f"checkpoint {named} holds something that was taken back")
        while stored and not opened:
            stored = await _before_its_run(stored, fetch)
            opened, position = await offload(self._open, stored)
        key = stored and _envelopes.key_of(stored)
        # Whoever merely looks at a running thread must not move that run's start.
        carries_on = key and stored is latest and not named
        run = Run(key or None, None if carries_on else position)
        self._runs.note(config, stored.checkpoint["id"] if stored else None, run)
        return opened

    def _open(
        self, stored: CheckpointTuple | None, *, whole: bool = False
    ) -> tuple[CheckpointTuple | None, str]:
        """A checkpoint unless it is withheld, and where the space stood when that was decided."""
        keys = _envelopes.keys_of(stored) if stored else set()
        try:
            found = self._threads.agent.open_seals(keys)
        except NotFound:
            raise NotFound(
                f"this thread's keys are not those of agent {self._threads.agent.name!r} in space "
                f"{self._space.name!r}; use the ledger, space and agent that it was saved with"
            ) from None
        if stored and not whole:
            stored = _envelopes.with_writes_under(found.secrets, stored)
        if stored is None or not _envelopes.keys_of(stored) <= found.secrets.keys():
            return None, found.position
        return _envelopes.open_checkpoint(self.serde, found.secrets, stored), found.position

    def _seal(
        self, config: RunnableConfig, checkpoint: Checkpoint, metadata: CheckpointMetadata
    ) -> tuple[Checkpoint, CheckpointMetadata]:
        run = self._runs.at(config)
        self._runs.note(config, checkpoint["id"], run)
        inputs = metadata.get("source") in ("input", "update")
        key = run.next_key(self._threads, config, inputs=inputs)
        whole = get_checkpoint_metadata(config, metadata)
        return _envelopes.seal_checkpoint(self.serde, key, checkpoint, whole)

    def _seal_writes(self, config: RunnableConfig, writes: _Writes, task_id: str) -> _Writes:
        key = self._runs.at(config).next_key(self._threads, config, inputs=task_id == _CALLER)
        return [(name, _envelopes.seal(self.serde, key, value)) for name, value in writes]


async def _before_its_run(stored: CheckpointTuple, fetch: _Fetch) -> CheckpointTuple | None:
    """The checkpoint that a run began from. From one within the run, it would repeat its steps.

    It is never one that is not sealed, since the ledger cannot tell what that holds.
    """
    while stored.parent_config and (parent := await fetch(stored.parent_config)):
        # Under durability="exit" only a run's last checkpoint is stored, so steps are missing.
        next_step = stored.metadata.get("step") == parent.metadata.get("step", 0) + 1
        if stored.metadata.get("source") == "input" or not next_step:
            return parent if _envelopes.key_of(parent) else None
        stored = parent
    return None


class _Listing:
    """The part of a listing that the inner checkpointer cannot do, as it opens nothing."""

    def __init__(self, filter: dict[str, Any] | None, limit: int | None) -> None:
        self._filter, self._limit = filter or {}, limit
        self._seen: set[tuple[str, str, str]] = set()
        self._taken = 0

    def requests(self) -> Iterator[dict[str, Any]]:
        """Ask for the limit, and then for the rest if some of those were left out."""
        clear = {name: v for name, v in self._filter.items() if name in _envelopes.IN_THE_CLEAR}
        yield {"filter": clear, "limit": self._limit}
        if self._taken < len(self._seen) == self._limit:
            yield {"filter": clear, "limit": None}

    def wants(self, stored: CheckpointTuple) -> bool:
        """Whether a checkpoint is new to the listing, and there is room for it."""
        names = stored.config["configurable"]
        place = names["thread_id"], names.get("checkpoint_ns", ""), names["checkpoint_id"]
        new = place not in self._seen
        self._seen.add(place)
        return new and self._taken != self._limit

    def take(self, opened: CheckpointTuple | None) -> CheckpointTuple | None:
        """The checkpoint, if it could be opened and passes the filter."""
        sealed = self._filter.keys() - _envelopes.IN_THE_CLEAR
        if opened is None or any(opened.metadata.get(n) != self._filter[n] for n in sealed):
            return None
        self._taken += 1
        return opened
