"""The handles of a space. Each method is the blocking one of the same name."""

from collections.abc import Awaitable, Callable, Collection, Generator, Mapping
from types import SimpleNamespace, TracebackType
from typing import Any, TypeVar

from rescind import acting, compaction, reading, rebuilding, space, writing
from rescind import agent as agents
from rescind.acting import Tool
from rescind.aio.bridge import blocking, drive
from rescind.aio.mirroring import Mirror, Same, awaited, awaited_as, call, iterated
from rescind.aio.models import blocking_model
from rescind.channel import Ref
from rescind.judging import Entails
from rescind.memorizing import Memorized
from rescind_schema.messages import Message
from rescind_schema.records import Healing, Rebuilt, Record, Repair
from rescind_schema.scope import Context
from rescind_schema.words import Clear

B_co = TypeVar("B_co", covariant=True)

Generate = Callable[[list[Message]], Message | Awaitable[Message]]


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
    id = Same[str]()
    results = Same[list[Record]]()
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
    action = Same[Record]()
    fresh = Same[bool]()
    turn = Same[Record | None]()
    run = awaited(acting.Attempt.run)
    returned = awaited(acting.Attempt.returned)
    raised = awaited(acting.Attempt.raised)
    earlier = awaited(acting.Attempt.earlier)


A_co = TypeVar("A_co", bound=agents.Agent | agents.Session, covariant=True)


class _Actor(_Writer[A_co]):
    act = awaited(agents.Agent.act)
    attempt = awaited_as(agents.Agent.attempt, Attempt)
    settle = awaited(agents.Agent.settle)
    issue_seal = awaited(agents.Agent.issue_seal)
    open_seals = awaited(agents.Agent.open_seals)
    revoke = awaited(agents.Agent.revoke)

    def transaction(self, *, partial: bool = False, lease: float | None = None) -> Beginning:
        """Begin a transaction. It aborts by itself after `lease` seconds."""
        return Beginning(lambda: self._handle.transaction(partial=partial, lease=lease))


class Rebuilding(Mirror[rebuilding.Rebuilding]):
    prompt = Same[list[Message] | None]()
    messages = Same[list[Message]]()
    kept = Same[list[Message]]()
    draft = Same[Message | None]()
    version = Same[str]()
    feed = awaited(rebuilding.Rebuilding.feed)
    skip = awaited(rebuilding.Rebuilding.skip)
    commit = awaited(rebuilding.Rebuilding.commit)
    fail = awaited(rebuilding.Rebuilding.fail)


def _rebuilding(begun: rebuilding.Rebuilding | None) -> Rebuilding | None:
    return None if begun is None else Rebuilding(begun)


class Session(_Actor[agents.Session]):
    id = Same[str]()
    name = Same[str]()
    owner = Same[str | None]()
    context = Same[Context]()
    info = awaited(agents.Session.info)
    add = awaited(agents.Session.add)
    add_many = awaited(agents.Session.add_many)
    rewind = awaited(agents.Session.rewind)
    messages = awaited(agents.Session.messages)
    window = awaited(agents.Session.window)
    turns = awaited(agents.Session.turns)
    record_setup = awaited(agents.Session.record_setup)
    setups = awaited(agents.Session.setups)
    call = awaited(agents.Session.call)
    rebuilding = awaited_as(agents.Session.rebuilding, _rebuilding)

    @property
    def agent(self) -> "Agent":
        """Its agent's own handle. What that reads and writes is not linked to this session."""
        return Agent(self._handle.agent)

    @property
    async def tainted(self) -> bool:
        """Write `await chat.tainted`."""
        return (await self.info()).tainted

    async def rebuild(
        self, generate: Generate | None = None, *, tools: Mapping[str, Tool] | None = None
    ) -> Rebuilt | None:
        """Make the session what it would be had it never seen what was taken back."""
        return await call(self._handle.rebuild, generate, tools=tools)

    async def memorize(
        self,
        model: Generate,
        *,
        roles: Collection[str] = ("user", "tool"),
        facts_travel: bool = False,
    ) -> Memorized:
        """Bring memory up to date with the turns that have not been memorized yet."""
        asked = blocking_model(model)
        return await drive(
            lambda: self._handle.memorize(asked, roles=roles, facts_travel=facts_travel)
        )

    async def compact(
        self, generate: Generate, instruction: str = compaction.INSTRUCTION
    ) -> Record:
        """Have the model summarise the window, which then starts from that summary's turn."""
        return await call(self._handle.compact, generate, instruction)


class Agent(_Actor[agents.Agent]):
    name = Same[str]()
    session = awaited_as(agents.Agent.session, Session)


class Space(_Reader[space.Space]):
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

    async def rebuild(self, record: Ref, generate: Generate) -> Record | None:
        """Replace a quarantined memory by one made from its clean sources, and return that."""
        return await call(self._handle.rebuild, record, generate)

    async def heal(
        self,
        repair: Repair | str | None = None,
        *,
        clear: Clear | str = Clear.SUPPORTED,
        generate: Generate | None = None,
        judge: Entails | Generate | None = None,
        tools: Mapping[str, Tool] | None = None,
        dry_run: bool = False,
    ) -> Healing:
        """Give back, under their own ids, the records that a repair reached needlessly."""
        if isinstance(judge, Entails):
            judge = SimpleNamespace(entails=blocking(judge.entails))
        return await call(
            self._handle.heal,
            repair,
            clear=clear,
            generate=generate,
            judge=judge,
            tools=tools,
            dry_run=dry_run,
        )
