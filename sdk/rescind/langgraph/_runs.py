"""Following each run of a graph from the checkpoint that it loaded through those that it puts.

A checkpoint's key has to cover the state that the run began with, and all that the session was
given since. LangGraph names no run to a checkpointer, but each write names its checkpoint.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from threading import Lock

from langchain_core.runnables import RunnableConfig

from rescind._handles.agent import Session
from rescind.langgraph._threads import Threads, thread_of
from rescind_schema.api.commands import Seal

#: Checkpoints whose run is remembered. A run that was forgotten is taken to hold all that its
#: session has ever seen, which is safe.
_REMEMBERED = 20_000


@dataclass
class Run:
    """What one run of a graph needs in order to get its next key.

    Attributes:
        key: The id of the key of its latest state.
        since: Where the space stood when it loaded a state other than its thread's latest.
    """

    key: str | None = None
    since: str | None = None
    _session: Session | None = None
    _lock: Lock = field(default_factory=Lock)

    def next_key(self, threads: Threads, config: RunnableConfig, *, inputs: bool) -> Seal:
        """A key for its state as that is now."""
        with self._lock:
            # The handle is kept so that a run which outlives its erasure opens no new session.
            self._session = self._session or threads.session(config)
            seal = self._session.issue_seal(after=self.key, since=self.since, inputs=inputs)
            self.key = seal.id
            return seal


class Runs:
    """The runs that lately loaded or put a checkpoint."""

    def __init__(self) -> None:
        self._runs: OrderedDict[tuple[str | None, str, str | None], Run] = OrderedDict()
        self._lock = Lock()

    def note(self, config: RunnableConfig, checkpoint: str | None, run: Run) -> None:
        """Say that a run has reached a checkpoint of the config's thread."""
        with self._lock:
            for place in (_place(config, checkpoint), _place(config, None)):
                self._runs[place] = run
                self._runs.move_to_end(place)
            while len(self._runs) > _REMEMBERED:
                self._runs.popitem(last=False)

    def at(self, config: RunnableConfig) -> Run:
        """The run at the config's checkpoint. If writes overtook that, the thread's latest run."""
        checkpoint = config["configurable"].get("checkpoint_id")
        with self._lock:
            known = self._runs.get(_place(config, checkpoint))
            return known or self._runs.get(_place(config, None)) or Run()


def _place(config: RunnableConfig, checkpoint: str | None) -> tuple[str | None, str, str | None]:
    return thread_of(config), config["configurable"].get("checkpoint_ns", ""), checkpoint
