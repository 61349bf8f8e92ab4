"""Who is asking, and from within which session and transaction."""

from typing import Any, NamedTuple

from rescind_schema import ids
from rescind_schema.api.queries import ListTurns, Read
from rescind_schema.api.requests import Caller, Command, Linked, Request, name_of
from rescind_schema.errors import Forbidden, Invalid, SessionTainted
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_schema.stored.scope import Context
from rescind_streams.rules.lineage import stamps
from rescind_streams.rules.lineage.restrictions import may_read
from rescind_streams.rules.lineage.stamps import Point
from rescind_streams.state.store import Index
from rescind_streams.state.tables import Tables, missing

_LINKED = Linked, Read, ListTurns


class Actor(NamedTuple):
    #: None for the operator.
    agent: rows.Agent | None
    session: rows.Session | None = None
    transaction: rows.Transaction | None = None
    owner: str | None = None
    context: Context | None = None
    #: Its session was rebuilt after it last read the transcript.
    outdated: bool = False
    #: Where the words that it acts on came from, by their stamp.
    told: Point | None = None
    #: The tool call within which it works, which may be its own session's.
    during: Point | None = None
    #: It works within a tool call of another space, to which nothing here can link.
    abroad: bool = False

    @property
    def caller(self) -> Point | None:
        """The tool call within which it works, if that is another session's."""
        return None if self.during and self.during.session.id == self.session_id else self.during

    @property
    def writer(self) -> rows.Agent:
        assert self.agent is not None
        return self.agent

    @property
    def session_id(self) -> int:
        return self.session.id if self.session else 0

    @property
    def transaction_id(self) -> int:
        return self.transaction.id if self.transaction else 0

    @property
    def tracked(self) -> bool:
        return self.agent is not None and bool(self.session or self.transaction)

    def need_session(self) -> rows.Session:
        if self.session is None:
            raise Invalid("this needs a session; open one with agent.session(name)")
        return self.session

    def need_transaction(self) -> rows.Transaction:
        if self.transaction is None:
            raise Invalid("this needs a transaction; begin one with agent.transaction()")
        return self.transaction

    def check_current(self) -> None:
        if self.outdated:
            raise SessionTainted(
                "the session was rebuilt after its messages were read, so this may rest on what "
                "was taken back; read them again with chat.messages() and ask the model anew"
            )

    def check_open(self, now: int) -> None:
        if self.transaction and not (self.transaction.open and now < self.transaction.expires):
            raise Invalid("the transaction has ended or its lease ran out; begin a new one")


def identify(tables: Tables, request: Request[Any]) -> Actor:
    name = request.agent
    if name is not None and request.caller is Caller.OPERATOR:
        raise Forbidden(f"only the operator may {name_of(type(request))}; '{name}' is an agent")
    if name is None and request.caller is Caller.AGENT:
        raise Invalid(f"{name_of(type(request))} needs an agent; use space.agent(name)")
    agent = tables.agent(name) if name else None
    session = transaction = None
    if request.session:
        session = tables.resolve(rows.Session, request.session)
        if session.erased or not session.admits(name):
            raise missing(request.session, "session")
    if request.transaction:
        transaction = tables.resolve(rows.Transaction, request.transaction)
        if (transaction.agent, transaction.session) != (name, session.id if session else 0):
            raise missing(request.transaction, "transaction")
    if session is None:
        return _linked(tables, request, Actor(agent, None, transaction))
    body = tables.body(session)
    read_at = request.read_at if isinstance(request, Command) else None
    outdated = read_at is not None and is_outdated(tables, session, read_at)
    actor = Actor(agent, session, transaction, body.owner, body.context, outdated)
    return _linked(tables, request, actor)


def _linked(tables: Tables, request: Request[Any], actor: Actor) -> Actor:
    if not isinstance(request, _LINKED):
        return actor
    if request.during and stamps.is_foreign(tables, request.during):
        actor = actor._replace(abroad=True)
    elif request.during:
        actor = actor._replace(during=stamps.call(tables, request.during))
    if isinstance(request, Linked) and request.stamp is not None:
        actor = actor._replace(told=stamps.read(tables, request.stamp))
    return actor


def is_outdated(tables: Tables, session: rows.Session, read_at: str) -> bool:
    """Whether the session was rebuilt since, or is not the one of its name that was read."""
    since = ids.number(tables.prefix, read_at)
    if since < session.id:
        return True
    return session.rebuild > since and any(
        not tables.need(rows.Rebuild, number).clean_rewind
        for number in tables.members(Index.REBUILDS, session.id, since)
    )


def cite(tables: Tables, actor: Actor, public_ids: tuple[str, ...]) -> list[Node]:
    """The records that an actor names, in any state. It must be among their readers."""
    nodes = [tables.resolve(Node, public_id) for public_id in dict.fromkeys(public_ids)]
    for node in nodes:
        if not may_read(actor.agent, node.readers):
            raise missing(tables.public(node.id))
    return nodes
