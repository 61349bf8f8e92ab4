"""Opening a thread's checkpoint or, if that is withheld, the last one that is clean."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, empty_checkpoint, get_checkpoint_id
from langgraph.checkpoint.serde.base import SerializerProtocol

from rescind._adapters.offload import Offload
from rescind._handles.agent import Session
from rescind._handles.seals import new_secret
from rescind.langgraph import _envelopes, _supplied
from rescind.langgraph._contents import MESSAGES, fields_of
from rescind.langgraph._envelopes import Kept
from rescind.langgraph._graph import (
    loading_loop,
    reduced,
    setting,
    starts_a_run,
    thread_of,
    unseen_input,
)
from rescind.langgraph._runs import Run, Runs
from rescind.langgraph._threads import Threads, name_of, parent_of, thread_at
from rescind_schema import limits
from rescind_schema.api import commands
from rescind_schema.errors import NotFound

_Fetch = Callable[[RunnableConfig], Awaitable[CheckpointTuple | None]]

#: The task under which LangGraph writes what a caller sends in a `Command`.
CALLER = "00000000-0000-0000-0000-000000000000"


@dataclass(frozen=True)
class Loader:
    """Opens checkpoints, and begins the `Run` of whoever goes on from one."""

    serde: SerializerProtocol
    threads: Threads
    runs: Runs

    def new_run(self, config: RunnableConfig) -> Run:
        # A run is remembered for long, so it keeps nothing of the config but plain settings.
        plain = {n: v for n, v in config["configurable"].items() if not n.startswith("__")}
        kept: RunnableConfig = {"configurable": plain, "metadata": config.get("metadata", {})}
        name = str(name_of(config))
        return Run(lambda: self.threads.open(name, self.threads.owner_of(kept)))

    def open(self, stored: CheckpointTuple) -> CheckpointTuple | None:
        """A checkpoint unless it is withheld."""
        secrets, _ = self._secrets(_envelopes.keys_of(stored))
        if _envelopes.needed_by(stored, whole=False) <= secrets.keys():
            return _envelopes.open_checkpoint(self.serde, secrets, stored)[0]
        return None

    async def load(
        self, config: RunnableConfig, fetch: _Fetch, offload: Offload
    ) -> CheckpointTuple | None:
        """The state that a config names, or else its thread's."""
        loop = loading_loop() if starts_a_run(config) else None
        stored, named = await fetch(config), get_checkpoint_id(config)
        # Without one of its writes, the latest checkpoint would have that task run again.
        needed = _envelopes.needed_by(stored, whole=not named) if stored else set()
        run, secrets, is_new = await offload(self._run_for, config, stored, needed)
        if stored and not needed <= secrets.keys():
            if named:
                raise NotFound(f"checkpoint {named} holds something that was taken back")
            opened, kept = await self._fall_back(run, stored, fetch, offload)
        else:
            opened, kept = self._take_up(run, stored, secrets) if stored else (None, [])
            run.vouches = stored and _envelopes.key_of(stored) if is_new else run.vouches
        if stored and kept:
            opened = await offload(self._with_supplied, run, opened or _empty(stored.config), kept)
        if is_new and run.updates is None and (run.key is None or run.session()._opened.tainted):
            await offload(_make_ready, run)
        if is_new and loop:
            run.reduced = reduced(loop)
            if given := _supplied.own(run, fields_of(unseen_input(loop)).items()):
                await offload(partial(_supplied.stage, run, given, early=True))
        self.runs.note(config, opened.checkpoint["id"] if opened else None, run)
        return opened

    async def for_pruning(
        self, latest: CheckpointTuple, fetch: _Fetch, offload: Offload
    ) -> CheckpointTuple | None:
        """A thread's latest checkpoint as it can stand alone. None if it is withheld."""
        line = [latest]
        while not _envelopes.is_pruned(line[-1]) and (before := line[-1].parent_config):
            if not (parent := await fetch(before)):
                break
            line.append(parent)
        kept, needed = _supplied_to(line), _envelopes.needed_by(latest, whole=True)
        secrets, _ = await offload(
            self._secrets, _envelopes.keys_of(latest) | {e.key for e in kept}
        )
        if not needed <= secrets.keys():
            return None
        opened, notes = _envelopes.open_checkpoint(self.serde, secrets, latest)
        due = [each for each in kept if each.key in notes.get("due", ())]
        # An agent's messages come back from its session.
        values = {} if _envelopes.is_attended(latest) else opened.checkpoint["channel_values"]
        taken = [each for each in kept if each not in due]
        held = _supplied.still_held(self.serde, taken, secrets, values.get(MESSAGES))
        return _envelopes.as_pruned(latest, [*held, *due])

    def _run_for(
        self, config: RunnableConfig, stored: CheckpointTuple | None, needed: set[str]
    ) -> tuple[Run, Mapping[str, str], bool]:
        """The run, the checkpoint's secrets, and False if a subgraph joins its parent's run."""
        keys = _envelopes.keys_of(stored) if stored else set()
        outer = parent_of(config) if starts_a_run(config) else None
        if outer and (run := thread_at(outer, self.threads.agent._channel.space).run):
            return run, self._secrets(keys)[0] if keys else {}, False
        run = self.new_run(config)
        run.attended = bool(stored and _envelopes.is_attended(stored))
        if starts_a_run(config):
            return run, self._start(run, config, keys, needed), True
        run.updates = []
        secrets, position = self._secrets(keys)
        # Whoever merely looks at a running thread must not move that run's start.
        if get_checkpoint_id(config) or not (needed and needed <= secrets.keys()):
            run.since = position
        return run, secrets, True

    def _start(
        self, run: Run, config: RunnableConfig, keys: set[str], needed: set[str]
    ) -> Mapping[str, str]:
        """Open the session and the state, and get the run's first key."""
        name, channel = str(name_of(config)), self.threads.agent._channel
        asked = {"name": name, "owner": self.threads.owner_of(config), "secret": new_secret()}
        send = partial(channel.send, commands.OpenState, ids=sorted(keys), after=sorted(needed))
        opened = None
        with self._named(), self.threads.joining(name):
            opened = send(**asked)
        opened = opened or send(**asked)
        run.chat, run.since = Session(channel, opened.session), opened.position
        if opened.seal:
            run.begin(opened.seal)
        return opened.secrets

    def _take_up(
        self, run: Run, stored: CheckpointTuple, secrets: Mapping[str, str]
    ) -> tuple[CheckpointTuple, list[Kept]]:
        """A checkpoint, and what callers supplied that it has yet to take in."""
        opened, notes = _envelopes.open_checkpoint(self.serde, secrets, stored)
        with run.lock:
            run.grow_from(_envelopes.needed_by(stored, whole=True) & secrets.keys())
            run.behind, run.noted = run.behind or notes.get("behind", False), notes.get("noted")
            run.edits |= notes.get("edits", {})
            run.loaded(opened.checkpoint["channel_values"].items() if run.noted else ())
        due = notes.get("due", ())
        return opened, [each for each in _envelopes.supplied_with(stored) if each.key in due]

    async def _fall_back(
        self, run: Run, latest: CheckpointTuple, fetch: _Fetch, offload: Offload
    ) -> tuple[CheckpointTuple | None, list[Kept]]:
        """The checkpoint that the last clean run ended with, and what callers supplied since."""
        withheld: list[CheckpointTuple] = []
        base: CheckpointTuple | None = latest
        secrets: Mapping[str, str] = {}
        while base and _envelopes.key_of(base) not in secrets:
            base = await _before_its_run(base, fetch, withheld)
            secrets, _ = await offload(self._secrets, _envelopes.keys_of(base) if base else ())
        opened = base and self._take_up(run, base._replace(pending_writes=[]), secrets)[0]
        run.behind, run.vouches = True, None
        return opened, _supplied_to(withheld)

    def _with_supplied(
        self, run: Run, opened: CheckpointTuple, kept: list[Kept]
    ) -> CheckpointTuple | None:
        """The checkpoint with those of these values that are not withheld, as pending writes."""
        secrets, _ = self._secrets({each.key for each in kept})
        kept = [each for each in kept if each.key in secrets]
        values = [_envelopes.unseal(self.serde, secrets, each.envelope) for each in kept]
        supplied = zip(kept, values, strict=True)
        writes, edits = _supplied.replay(supplied, opened.checkpoint, attended=run.attended)
        run.staged += kept
        run.edits |= edits
        run.grow_from(secrets)
        run.loaded(writes)
        pending = [*((CALLER, *write) for write in writes), *(opened.pending_writes or ())]
        is_empty = not (pending or get_checkpoint_id(opened.config))
        return None if is_empty else opened._replace(pending_writes=pending)

    def _secrets(self, keys: Collection[str]) -> tuple[dict[str, str], str]:
        """Those that may be used, and where the space stood when that was decided."""
        ids, secrets = list(keys), {}
        with self._named():
            for start in range(0, len(ids) or 1, limits.PAGE_ITEMS):
                found = self.threads.agent.open_seals(ids[start : start + limits.PAGE_ITEMS])
                secrets.update(found.secrets)
        return secrets, found.position

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except NotFound:
            channel = self.threads.agent._channel
            raise NotFound(
                f"this thread's keys are not those of agent {channel.agent!r} in space "
                f"{channel.space!r}; use the ledger, space and agent that it was saved with"
            ) from None


def _make_ready(run: Run) -> None:
    """A run holds nothing that was taken back, so its session is to be clean as well.

    A session with a set-up has `Middleware` or a worker to write its model's turns again. Any
    other loses those turns, as the state has.
    """
    chat = run.session()
    if chat._opened.tainted and not run.attended and not chat.setups() and chat.rebuild():
        run.chat = Session(chat._overseer, chat.info())
    if run.key is None:
        run.begin(run.key_for((), inputs=True))


def _supplied_to(checkpoints: list[CheckpointTuple]) -> list[Kept]:
    """Given the latest first. A value that was due is stored with more than one."""
    kept = (each for stored in reversed(checkpoints) for each in _envelopes.supplied_with(stored))
    return list({each.envelope: each for each in kept}.values())


def _empty(config: RunnableConfig) -> CheckpointTuple:
    place = {"thread_id": thread_of(config), "checkpoint_ns": setting(config, "checkpoint_ns")}
    nowhere: RunnableConfig = {"configurable": place | {"checkpoint_id": None}}
    return CheckpointTuple(nowhere, empty_checkpoint(), {"step": -2}, None, [])


async def _before_its_run(
    stored: CheckpointTuple, fetch: _Fetch, passed: list[CheckpointTuple]
) -> CheckpointTuple | None:
    """The checkpoint that a run began from. From one within the run, it would repeat its steps.

    It is never one that is not sealed, since the ledger cannot tell what that holds. The run's own
    checkpoints are added to `passed`.
    """
    passed.append(stored)
    while stored.parent_config and not _envelopes.is_pruned(stored):
        if not (parent := await fetch(stored.parent_config)):
            break
        # Under durability="exit" only a run's last checkpoint is stored, so steps are missing.
        next_step = stored.metadata.get("step") == parent.metadata.get("step", 0) + 1
        if stored.metadata.get("source") == "input" or not next_step:
            return parent if _envelopes.key_of(parent) else None
        passed.append(stored := parent)
    return None


class Listing:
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
