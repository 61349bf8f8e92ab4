"""The handles of a space. Each method is the blocking one of the same name."""

from collections.abc import Callable, Generator
from types import TracebackType
from typing import Any, TypeVar

from rescind._handles import acting, reading, rebuilding, space, writing
from rescind._handles import agent as agents
from rescind.aio._bridge import drive
from rescind.aio._mirror import Mirror, Same, awaited, awaited_as, deferred, iterated
from rescind_schema.api.records import Record
from rescind_schema.messages import Message
from rescind_schema.stored.scope import Context

B_co = TypeVar("B_co", covariant=True)


class _Reader(Mirror[B_co]):
    get = awaited(reading.Reader.get)
    get_many = awaited(reading.Reader.get_many)
    witnesses = awaited(reading.Reader.witnesses)
    recall = awaited(reading.Reader.recall)
    belief = awaited(reading.Reader.belief)
    history = awaited(reading.Reader.history)
    lineage = awaited(reading.Reader.lineage)
    records = iterated(reading.Reader.records)


class _Writer(_Reader[B_co]):
    observe = awaited(writing.Writer.observe)
    remember = awaited(writing.Writer.remember)
    remember_many = awaited(writing.Writer.remember_many)


class Transaction(_Writer[writing.Transaction]):
    """A `rescind.Transaction` for `await` and `async with`."""

    id = Same[str]()
    results = Same[list[Record]]()
    belief = awaited(writing.Transaction.belief)
    validate = awaited(writing.Transaction.validate)
    commit = awaited(writing.Transaction.commit)
    abort = awaited(writing.Transaction.abort)

    async def __aenter__(self) -> "Transaction":
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        await drive(lambda: self._handle.__exit__(kind, error, traceback))


class Beginning:
    """A transaction that begins when this is awaited, or entered by `async with`."""

    def __init__(self, begin: Callable[[], writing.Transaction]) -> None:
        self._begin = begin

    def __await__(self) -> Generator[Any, None, Transaction]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Transaction:
        self._begun = Transaction(await drive(self._begin))
        return self._begun

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        await self._begun.__aexit__(kind, error, traceback)


class Attempt(Mirror[acting.Attempt]):
    """A `rescind.Attempt` for `await`."""

    action = Same[Record]()
    fresh = Same[bool]()
    turn = Same[Record | None]()
    run = awaited(acting.Attempt.run)
    returned = awaited(acting.Attempt.returned)
    raised = awaited(acting.Attempt.raised)
    paused = awaited(acting.Attempt.paused)
    running = deferred(acting.Attempt.running, lambda begin: begin())
    earlier = awaited(acting.Attempt.earlier)
    rules_out_effect = deferred(acting.Attempt.rules_out_effect, lambda ask: ask())


A_co = TypeVar("A_co", bound=agents.Agent | agents.Session, covariant=True)


class _Actor(_Writer[A_co]):
    act = awaited(agents.Agent.act)
    attempt = awaited_as(agents.Agent.attempt, Attempt)
    settle = awaited(agents.Agent.settle)
    issue_seal = awaited(agents.Agent.issue_seal)
    open_seals = awaited(agents.Agent.open_seals)
    revoke = awaited(agents.Agent.revoke)
    transaction = deferred(agents.Agent.transaction, Beginning)


class Rebuilding(Mirror[rebuilding.Rebuilding]):
    """A `rescind.Rebuilding` for `await`."""

    prompt = Same[list[Message] | None]()
    messages = Same[list[Message]]()
    kept = Same[list[Message]]()
    draft = Same[Message | None]()
    version = Same[str]()
    agent = Same[str | None]()
    source = Same[str | None]()
    feed = awaited(rebuilding.Rebuilding.feed)
    skip = awaited(rebuilding.Rebuilding.skip)
    commit = awaited(rebuilding.Rebuilding.commit)
    fail = awaited(rebuilding.Rebuilding.fail)


def _rebuilding(begun: rebuilding.Rebuilding | None) -> Rebuilding | None:
    return None if begun is None else Rebuilding(begun)


class Session(_Actor[agents.Session]):
    """A `rescind.Session` for `await`."""

    id = Same[str]()
    name = Same[str]()
    owner = Same[str | None]()
    context = Same[Context]()
    info = awaited(agents.Session.info)
    add = awaited(agents.Session.add)
    add_many = awaited(agents.Session.add_many)
    revise = awaited(agents.Session.revise)
    rewind = awaited(agents.Session.rewind)
    messages = awaited(agents.Session.messages)
    window = awaited(agents.Session.window)
    turns = awaited(agents.Session.turns)
    record_setup = awaited(agents.Session.record_setup)
    setups = awaited(agents.Session.setups)
    call = awaited(agents.Session.call)
    memorize = awaited(agents.Session.memorize)
    compact = awaited(agents.Session.compact)
    rebuild = awaited(agents.Session.rebuild)
    rebuilding = awaited_as(agents.Session.rebuilding, _rebuilding)
    stamp = awaited(agents.Session.stamp)

    async def admit(self, agent: str) -> "Session":
        """As `rescind.Session.admit`."""
        return Session(await drive(lambda: self._handle.admit(agent)))

    @property
    def agent(self) -> "Agent":
        """As `rescind.Session.agent`."""
        return Agent(self._handle.agent)

    @property
    async def tainted(self) -> bool:
        """Write `await chat.tainted`."""
        return (await self.info()).tainted


class Agent(_Actor[agents.Agent]):
    """A `rescind.Agent` for `await`."""

    name = Same[str]()
    session = awaited_as(agents.Agent.session, Session)


class Space(_Reader[space.Space]):
    """A `rescind.Space` for `await`."""

    name = Same[str]()
    agent = awaited_as(space.Space.agent, Agent)
    session = awaited_as(space.Space.session, Session)
    sessions = iterated(space.Space.sessions)
    events = iterated(space.Space.events)
    trust = awaited(space.Space.trust)
    tool = awaited(space.Space.tool)
    policy = awaited(space.Space.policy)
    import_transcript = awaited(space.Space.import_transcript)
    grant = awaited(space.Space.grant)
    approve = awaited(space.Space.approve)
    deny = awaited(space.Space.deny)
    objections = awaited(space.Space.objections)
    grants = awaited(space.Space.grants)
    revoke = awaited(space.Space.revoke)
    quarantine = awaited(space.Space.quarantine)
    erase = awaited(space.Space.erase)
    correct = awaited(space.Space.correct)
    undo = awaited(space.Space.undo)
    search = awaited(space.Space.search)
    pending = awaited(space.Space.pending)
    confirm = awaited(space.Space.confirm)
    declassify = awaited(space.Space.declassify)
    narrow = awaited(space.Space.narrow)
    suspend = awaited(space.Space.suspend)
    resume = awaited(space.Space.resume)
    influenced = awaited(space.Space.influenced)
    explain = awaited(space.Space.explain)
    holdings = awaited(space.Space.holdings)
    audit = awaited(space.Space.audit)
    audit_scope = awaited(space.Space.audit_scope)
    settle = awaited(space.Space.settle)
    compensate = awaited(space.Space.compensate)
    acknowledge = awaited(space.Space.acknowledge)
    rebuild = awaited(space.Space.rebuild)
    heal = awaited(space.Space.heal)
    sync = awaited(space.Space.sync)
    document = awaited(space.Space.document)
    documents = iterated(space.Space.documents)
    relied_on = awaited(space.Space.relied_on)
    include = awaited(space.Space.include)
    exclude = awaited(space.Space.exclude)
    includes = awaited(space.Space.includes)
    reached = awaited(space.Space.reached)
    receipt = awaited(space.Space.receipt)
    release = awaited(space.Space.release)
