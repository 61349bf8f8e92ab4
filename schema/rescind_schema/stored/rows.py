"""The rows of a space's state. They hold nothing that a user typed: see `contents`.

Rows are stored as arrays, inside events and in tables. A field may be added at the end, with a
default; none may be moved or removed. Ids come from one counter a space, so they are also a
logical clock, and 0 means none. Times are microseconds since 1970.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from rescind_schema.stored.vocabulary import (
    LIVE,
    MEMORIES,
    Approval,
    Cause,
    Clear,
    Effect,
    Hold,
    Isolation,
    Kind,
    Outcome,
    Reason,
    Risk,
    State,
    Voice,
)

Id = Annotated[int, Meta(title="id")]
Time = Annotated[int, Meta(title="time")]
#: A reader must match every clause, by its name or by a role. No clause means the whole space.
Readers = tuple[tuple[str, ...], ...]


class Stored(Struct, frozen=True, array_like=True, gc=False):
    pass


class Deed(Stored, frozen=True):
    """The part of an action that is in the clear.

    Attributes:
        turn: The model's turn that asked for it, and which of that turn's calls it is.
        attempt: Random. Tells a request that was sent again from a second try at the action.
        reference: The application's own name for it. It outlives erasure.
        approval: The request whose approval it used.
        objection: Why the gate would have refused it, had the gate not been in shadow mode.
        culprit: The record that the objection is about.
    """

    tool: str
    effect: Effect
    gated: bool
    risk: Risk = Risk.LOW
    turn: Id = 0
    call: int = 0
    grant: Id = 0
    attempt: str = ""
    reference: str = ""
    approval: Id = 0
    objection: Reason | None = None
    culprit: Id = 0


class Standing(Stored, frozen=True):
    """How a record stood before it was tainted."""

    state: State
    reason: Reason | None = None
    cause: Id = 0


class Reference(Stored, frozen=True):
    """What an application calls a session or an action."""

    id: Id
    text: str


class Node(Stored, frozen=True, tag="node"):
    """A record as the rules see it: a node of the lineage graph.

    Attributes:
        evidence: The newest observation or turn among itself and its declared ancestors.
        dated: The age of its evidence, on the logical clock.
        slot: A slot is known by the id of its first record.
        origin: The record that this one was copied from. Only erasure follows the tie.
        cause: The record that beat it, or whose loss put it in quarantine.
        order: When it entered its slot's contest, on the logical clock; 0 if it is out of the
            running.
        confirmed: When an operator confirmed it, on the logical clock.
        held: The times at which it became live and ceased to be, in turn.
        disputed: It holds its slot, and a record of equal authority says otherwise.
        orphaned: When, on the logical clock, a value that it was declared to derive from lost its
            slot.
        tainted: It or an ancestor was taken back, and no healing or undoing has cleared it.
        doomed: It or an ancestor was erased, so nothing derived from it is stored.
        acknowledged: An operator has seen that a repair listed this action.
        cascade: The last cascade to reach it, and whether by parents all the way.
        shared: It is the first of its slot, and not the only one. Most are alone, which saves a
            look-up.
        taints: The cascades that keep it tainted. 0 stands for a cause that cannot be lifted.
            Records that were tainted in format 1 have none until the space's first healing.
        standing: While it is tainted, how it stood before. None for `raw`, and in format 1.
        echoes: The records whose values, names or wording it repeats, and where they had them from.
        answers: The action whose result it holds, apart because the tool read from the ledger.
        replays: The turn that a rebuild copied it from, or that it is an edit of. Naming either one
            takes back both.
        remakes: The tainted turn or action in whose place a rebuild made it, with no tie to that.
        summary: It is a turn that stands for its parents, which have left the timeline.
        stands_for: The tainted record that it corrects, or that it was rebuilt from.
        approval: Of a call that waits or waited for a person. The call itself was not run.
        approval_ends: When the request, or the decision on it, lapses.
        deed_tag: Of an erased action that a repair listed: a keyed hash by which a repeat is known.
        unseen: The rivals in its slot that its writer might not read. It counts as contradicting
            them whatever it says, or its fate would tell their values.
        occurred: When an imported turn or action first happened. `created` is when it was imported.
        repeats: The first of a group of records in its slot that all say the same. It leaves the
            group when an operator confirms it or changes who may read it.
        repeated: Of the first of such a group: how many of the group are live.
        doubts: Those of its `taints` that hold it in doubt. The others found that it was used.
        hold: Why the last repair or healing that checked it holds it.
        sender: Of a turn or a result that carries another agent's words: that agent's session.
        sent: Where that session stood, on the logical clock. 0 if the words came from its running
            tool, whose action is then a parent.
        restates: Of a memory: its owner's own turn, if it says no more than that.
        runs_until: Of an action that is not settled: until when its tool is known to be running.
        paused: Its tool was interrupted, and the same call will enter it again.
        settled_by_hand: Its outcome is a person's word.
        contradicted: Its tool then reported another outcome, and nobody has acknowledged that.
        wording: Of a passage: a keyed hash of its words, by which a sync knows them again.
        link: The public id of the record of an included space that it stands for. Its content is
            there, and `occurred` is when that record was written.
        chars: Of a turn: the length of its text, by which a copy is known once it is erased. 0 in
            formats 1 and 2.
        noted: It is a prompt that the application wrote, having seen its exposures. A repair checks
            its words, and it does not stand for what it saw.
    """

    id: Id
    kind: Kind
    state: State
    agent: str
    source: str
    authority: float
    created: Time
    evidence: Id = 0
    dated: Id = 0
    confidence: float = 1.0
    parents: tuple[Id, ...] = ()
    exposures: tuple[Id, ...] = ()
    session: Id = 0
    transaction: Id = 0
    slot: Id = 0
    readers: Readers = ()
    voice: Voice | None = None
    deed: Deed | None = None
    outcome: Outcome | None = None
    reason: Reason | None = None
    valid_from: Time | None = None
    valid_until: Time | None = None
    replaces: Id = 0
    origin: Id = 0
    cause: Id = 0
    order: Id = 0
    confirmed: Id = 0
    held: tuple[Time, ...] = ()
    disputed: bool = False
    orphaned: Id = 0
    suspended: bool = False
    tainted: bool = False
    doomed: bool = False
    erased: bool = False
    acknowledged: bool = False
    cascade: Id = 0
    declared: bool = False
    shared: bool = False
    taints: tuple[Id, ...] = ()
    standing: Standing | None = None
    echoes: tuple[Id, ...] = ()
    answers: Id = 0
    replays: Id = 0
    stands_for: Id = 0
    approval: Approval | None = None
    approval_ends: Time | None = None
    deed_tag: int = 0
    unseen: tuple[Id, ...] = ()
    occurred: Time | None = None
    repeats: Id = 0
    repeated: int = 0
    doubts: tuple[Id, ...] = ()
    hold: Hold | None = None
    sender: Id = 0
    sent: Id = 0
    restates: Id = 0
    runs_until: Time | None = None
    paused: bool = False
    settled_by_hand: bool = False
    contradicted: bool = False
    summary: bool = False
    remakes: Id = 0
    wording: int = 0
    link: str = ""
    chars: int = 0
    noted: bool = False

    @property
    def live(self) -> bool:
        return self.state in LIVE

    def is_running(self, now: int) -> bool:
        return self.runs_until is not None and now < self.runs_until

    @property
    def is_spoken(self) -> bool:
        """It holds a model's words, or another agent's. They are evidence of nothing."""
        return self.voice is Voice.MODEL or self.voice is Voice.MESSAGE

    @property
    def is_recap(self) -> bool:
        """It has no content, and stands for all that its session had been given."""
        return self.voice is None and self.kind is Kind.TURN

    @property
    def is_transcribed(self) -> bool:
        """It is what happened, as opposed to what somebody observed, believes or noted."""
        return self.kind in (Kind.TURN, Kind.ACTION) and not self.noted

    @property
    def causes(self) -> tuple[int, ...]:
        """Its `taints`, for certain not empty if it is tainted."""
        return self.taints or ((0,) if self.tainted else ())

    @property
    def in_doubt(self) -> bool:
        """It is withheld, and no repair has evidence that it used what was taken back."""
        return bool(self.doubts) and self.doubts == self.taints

    @property
    def is_held(self) -> bool:
        """It is a memory in quarantine, or a note in doubt, and so waits for an operator."""
        if self.state is not State.QUARANTINED or self.erased:
            return False
        return self.kind in MEMORIES or (self.noted and self.in_doubt)

    @property
    def challenging(self) -> bool:
        # One that only contradicted its own failed transaction never entered the contest.
        disputes = self.reason is Reason.DISPUTED and self.state is State.QUARANTINED
        return disputes and bool(self.order)

    @property
    def line(self) -> int:
        """Its slot. A record without one starts a line of its own for those that replace it."""
        return self.slot or self.id

    @property
    def irreversible(self) -> bool:
        """It may have changed the world for good, on grounds that were taken back."""
        return self._hit(Effect.IRREVERSIBLE, Outcome.IN_DOUBT)

    @property
    def owed(self) -> bool:
        """It has to be compensated."""
        return self._hit(Effect.REVERSIBLE, Outcome.COMPENSATING)

    def _hit(self, effect: Effect, unsure: Outcome) -> bool:
        return (
            self.tainted
            and self.deed is not None
            and self.deed.effect is effect
            and self.outcome in (Outcome.DONE, unsure)
        )


class Session(Stored, frozen=True, tag="session"):
    """One agent's conversation.

    Attributes:
        tainted_by: The latest cascade to reach its timeline, or a turn born tainted, until it is
            rebuilt.
        failure: The sealed note that says why the last attempt to rebuild it failed.
        reference: The application's own name for it. It outlives erasure.
        warned: The records that the gate has told it are out of date, with nothing in their place.
        warned_at: When it was last told so, on the logical clock.
        guests: The other agents that may write in it, each in its own name.
        revision: Its latest revision, unless it has been rebuilt since.
        revised: It has ever had one.
    """

    id: Id
    agent: str
    created: Time
    tainted_by: Id = 0
    rebuild: Id = 0
    failure: Id = 0
    erased: bool = False
    reference: str = ""
    warned: tuple[Id, ...] = ()
    warned_at: Id = 0
    guests: tuple[str, ...] = ()
    revision: Id = 0
    revised: bool = False

    @property
    def base(self) -> int:
        """The revision or rebuild that its timeline begins with, or 0."""
        return self.revision or self.rebuild

    def admits(self, agent: str | None) -> bool:
        """None is the operator."""
        return agent is None or agent == self.agent or agent in self.guests


class Given(Stored, frozen=True, tag="given"):
    """The records that one read handed to a session, a transaction or a running tool."""

    id: Id
    time: Time
    records: tuple[Id, ...]
    session: Id = 0
    transaction: Id = 0
    action: Id = 0


class Certificate(Struct, frozen=True, omit_defaults=True):
    """How a rebuild was made, as its maker reports. It holds no content."""

    model: Annotated[str, Meta(max_length=256)] | None = None
    mode: Annotated[str, Meta(max_length=64)] | None = None
    tokens_reused: Annotated[int, Meta(ge=0, lt=2**62)] = 0
    tokens_recomputed: Annotated[int, Meta(ge=0, lt=2**62)] = 0
    cache: Annotated[str, Meta(max_length=64)] | None = None
    turns_cut_short: Annotated[int, Meta(ge=0, lt=2**62)] = 0


class Rebuild(Stored, frozen=True, tag="rebuild"):
    """A new timeline for a session.

    Attributes:
        timeline: The session's turns and reads, in order. Later ones follow it in the order of
            their ids.
        made_from: The lowest id that the rebuild itself gave out.
        first_tainted: The position of the first turn that was not kept, counting from 0.
        clean_rewind: It only took turns off a session that was not tainted, so nobody has to read
            it again.
        whole: If it went only part of the way: how many items of `timeline` are done.
        revision: The session's latest revision before it.
        aged: It only took off turns that had reached their retention age.
    """

    id: Id
    session: Id
    time: Time
    timeline: tuple[Id, ...]
    made_from: Id
    first_tainted: int
    generated: int
    replayed: int
    withheld: int
    certificate: Certificate
    clean_rewind: bool = False
    whole: int | None = None
    revision: Id = 0
    aged: bool = False


class Revision(Stored, frozen=True, tag="revision"):
    """A new end for a session's timeline, after the application has changed its history.

    Attributes:
        follows: The earlier revision whose timeline it begins with, as far as the first `kept` of
            that one's own `items`. With none, `items` is the whole timeline.
        items: Turns and reads in order, from the model's last turn on or from further back. Later
            ones follow in the order of their ids.
        made_from: The lowest id that the revision itself gave out.
        emptied: If it left no turn, those that it removed. A summary of them may come next.
        previous: The session's revision until this one.
    """

    id: Id
    session: Id
    follows: Id
    kept: int
    items: tuple[Id, ...]
    made_from: Id
    emptied: tuple[Id, ...] = ()
    previous: Id = 0


class Transaction(Stored, frozen=True, tag="transaction"):
    id: Id
    agent: str
    session: Id
    expires: Time
    open: bool = True
    records: int = 0
    size: int = 0


class Grant(Stored, frozen=True, tag="grant"):
    id: Id
    tool: str
    created: Time
    uses: int
    max_risk: Risk | None = None
    expires: Time | None = None
    agent: str | None = None
    revoked: bool = False
    erased: bool = False


class Cascade(Stored, frozen=True, tag="cascade"):
    """Work that spreads down the lineage from `roots`. It does not change once begun.

    Attributes:
        within: The cascade or the healing in whose course this one began.
        also: For an erasure: sessions, grants and notes that go with the records.
        aged: Before format 3: an erasure by the retention policy.
        counted: It adds itself to the `taints` of what it reaches. Those of format 1 did not.
        blameless: An erasure of an owner. The actions that it lists wait for nobody.
        erasing: In format 2: a revocation that is to be healed and then erased.
        spares: An earlier cascade. This erasure reaches only what that one still holds.
        correction: The record that takes its root's place.
        clear: The test by which it spares a memory. None if it reaches every descendant.
        destroys: For an erasure that a restore repeats: the records that went the first time.
        unread: Retention had destroyed one of its roots, so nothing can be compared with that.
        reference: The caller's own id for an erasure.
        follows: The public id of the repair of an included space that it carries on here.
    """

    id: Id
    cause: Cause
    time: Time
    roots: tuple[Id, ...]
    restore: bool = True
    keep: tuple[Id, ...] = ()
    within: Id = 0
    also: tuple[Id, ...] = ()
    agent: str | None = None
    note: Id = 0
    aged: bool = False
    counted: bool = False
    blameless: bool = False
    erasing: bool = False
    spares: Id = 0
    correction: Id = 0
    clear: Clear | None = None
    destroys: tuple[Id, ...] | None = None
    unread: bool = False
    reference: str | None = None
    follows: str = ""


class Progress(Stored, frozen=True, tag="progress"):
    """How far a cascade has come. `walk.Phase` says what the cursor means in each phase.

    Attributes:
        waiting: For each step whose `queued` is not used up: the next id there, and the step.
            None before format 3, whose walks went breadth first.
        decided: The walk has dealt with every descendant up to this id.
    """

    cascade: Id
    phase: int = 0
    step: Id = 0
    position: int = 0
    after: Id = 0
    done: bool = False
    waiting: tuple[tuple[Id, Id], ...] | None = None
    decided: Id = 0

    @property
    def id(self) -> str:
        return f"progress/{self.cascade}"


class Step(Stored, frozen=True, tag="step"):
    """What one bounded step of a cascade did.

    Attributes:
        queued: The records and reads that it found and left for later steps, in log order.
        in_doubt: Those of `reached` of which it has no evidence of use.
        spared: The records that it checked and left alone.
    """

    id: Id
    cascade: Id
    reached: tuple[Id, ...] = ()
    sessions: tuple[Id, ...] = ()
    revoked: tuple[Id, ...] = ()
    quarantined: tuple[Id, ...] = ()
    restored: tuple[Id, ...] = ()
    compensations: tuple[Id, ...] = ()
    irreversible: tuple[Id, ...] = ()
    erased: tuple[Id, ...] = ()
    queued: tuple[Id, ...] = ()
    in_doubt: tuple[Id, ...] = ()
    spared: tuple[Id, ...] = ()


class Healing(Stored, frozen=True, tag="healing"):
    """Work that gives back what some cascades reached, in log order.

    Attributes:
        causes: The cascades that it answers. Empty for all that began before it.
        clear: None for an undoing, which gives back everything.
        judged: A model has the last word on each memory that the check would clear.
        rebuilds: A model rebuilds the memories that the check cannot clear.
        erases: In format 2: what its one cause still reaches afterwards is erased.
        phase: See `healing.steps.Phase`.
        after: The last row that this phase has dealt with.
        lease: Until when it waits for its models. After that, any process ends it without them.
        releases: An undoing that gives back only what is in doubt.
    """

    id: Id
    time: Time
    causes: tuple[Id, ...]
    clear: Clear | None
    judged: bool = False
    rebuilds: bool = False
    erases: bool = False
    note: Id = 0
    phase: int = 0
    after: Id = 0
    lease: Time | None = None
    done: bool = False
    releases: bool = False


class Held(Stored, frozen=True):
    id: Id
    why: Hold


class Case(Stored, frozen=True):
    """A memory that waits for a judge, with what the check made of it and its nearest inputs."""

    id: Id
    hold: Hold | None
    clean: tuple[Id, ...]
    tainted: tuple[Id, ...]


class HealingStep(Stored, frozen=True, tag="healing_step"):
    """What one bounded step of a healing did.

    Attributes:
        rebuilt: The records that were written in place of quarantined ones.
        erasure: The cascade that it began, if it was the last step of a healing that erases.
        displaced: The memories that lost their slots to what it gave back.
    """

    id: Id
    healing: Id
    cleared: tuple[Id, ...] = ()
    rebuilt: tuple[Id, ...] = ()
    held: tuple[Held, ...] = ()
    sessions: tuple[Id, ...] = ()
    erasure: Id = 0
    to_judge: tuple[Case, ...] = ()
    to_rebuild: tuple[Id, ...] = ()
    displaced: tuple[Id, ...] = ()


class Version(Stored, frozen=True, tag="version"):
    """One version of a document. With no passages, the document was removed.

    Attributes:
        name_tag: A keyed hash of the document's name.
        retired: The passages that it put out of date.
        digest: A keyed hash of what it was made from. 0 if every sync has to read that again.
    """

    id: Id
    time: Time
    source: str
    name_tag: int
    passages: tuple[Id, ...]
    retired: tuple[Id, ...]
    readers: Readers
    previous: Id = 0
    digest: int = 0
    latest: bool = True


class Note(Stored, frozen=True, tag="note"):
    """Stands for a sealed remark on some rows, and is erased with any of them.

    Attributes:
        piece: It is no remark, but a piece of a message or a result that is too large for a record.
            It is about nothing until that record is made.
    """

    id: Id
    about: tuple[Id, ...]
    erased: bool = False
    piece: bool = False


class Erasure(Stored, frozen=True, tag="erasure"):
    """The rows whose keys were destroyed together. Caches follow these to learn what to drop."""

    id: Id
    cascade: Id
    ids: tuple[Id, ...]


class Identity(Stored, frozen=True, tag="identity"):
    """The first row of a space.

    Attributes:
        prefix: Starts each public id, so that an id of one space is never taken for one of another.
        format: The format in which the space was created.
    """

    prefix: str
    format: int = 1

    @property
    def id(self) -> str:
        return "identity"


class Policy(Stored, frozen=True, tag="policy"):
    """A space's thresholds and switches.

    Attributes:
        min_confidence: A record under both of these is weak evidence.
        mature_authority: The authority at which a committed record is action-safe without being
            confirmed.
        strict: The gate waits for tentative records anywhere in the space, and follows records
            that are out of date through every exposure.
        heal: The test by which a repair spares a memory. Read it through `clear`.
        gate: In shadow mode the gate records what it would refuse, and refuses nothing.
        approval_seconds: How long a request for approval waits, and how long a decision holds.
        off_chosen: The operator asked for `heal="off"`. Format 2 stored that as its default.
        retention_by_kind: Ages that take the place of `retention_seconds`. 0 is for ever.
        retention_by_source: Ages that take the place of both of those.
    """

    default_trust: float = 0.5
    min_confidence: float = 0.6
    min_authority: float = 0.9
    mature_authority: float = 0.9
    strict: bool = False
    lease_seconds: float = 300.0
    retention_seconds: float | None = None
    heal: Literal["off", "exact", "supported", "unrelated"] = "supported"
    gate: Literal["enforce", "shadow"] = "enforce"
    approval_seconds: float = 86400.0
    off_chosen: bool = False
    retention_by_kind: tuple[tuple[Kind, float], ...] = ()
    retention_by_source: tuple[tuple[str, float], ...] = ()

    @property
    def clear(self) -> Clear | None:
        """None if a repair is to reach every descendant."""
        if self.heal == "off":
            return None if self.off_chosen else Clear.SUPPORTED
        return Clear(self.heal)

    @property
    def ages(self) -> list[float]:
        """Every age at which something is erased, in seconds, the longest first."""
        ages = (age for _, age in (*self.retention_by_kind, *self.retention_by_source))
        return sorted(filter(None, {self.retention_seconds, *ages}), reverse=True)

    def age_of(self, kind: Kind, source: str = "") -> float | None:
        """None if such a record is kept for ever."""
        of_kind = dict(self.retention_by_kind).get(kind, self.retention_seconds)
        return dict(self.retention_by_source).get(source, of_kind) or None

    @property
    def id(self) -> str:
        return "policy"


class Include(Stored, frozen=True):
    """A space whose unowned memories this one also recalls.

    Attributes:
        seen: The links to it have followed its log at least as far as this entry.
        links: How many there are.
        revision: Rises with every write to them.
        recheck: Every one has to be compared with its original again.
        ended: Nothing of it is served any more, and its repairs still reach the links.
    """

    space: str
    prefix: str
    seen: int
    links: int = 0
    revision: int = 0
    recheck: bool = False
    ended: bool = False


class Includes(Stored, frozen=True, tag="includes"):
    sources: tuple[Include, ...] = ()

    @property
    def id(self) -> str:
        return "includes"


class Trust(Stored, frozen=True, tag="trust"):
    source: str
    authority: float

    @property
    def id(self) -> str:
        return f"trust/{self.source}"


class Tool(Stored, frozen=True, tag="tool"):
    """What the operator has declared of a tool.

    Attributes:
        grounded: Paths of the arguments whose values must each come from a ground.
        identity: Paths of the arguments that make two calls the same deed. None is all of them.
        approve_when: As JSON, the filter on its arguments under which a person has to approve.
    """

    name: str
    effect: Effect = Effect.IRREVERSIBLE
    needs_grant: bool = False
    risk: Risk = Risk.LOW
    grounded: tuple[str, ...] | None = None
    identity: tuple[str, ...] | None = None
    approve_when: str | None = None

    @property
    def id(self) -> str:
        return f"tool/{self.name}"


class Agent(Stored, frozen=True, tag="agent"):
    """An agent's rights.

    Attributes:
        isolation: Takes the place of the level that its risk implies.
    """

    name: str
    roles: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    risk: Risk = Risk.LOW
    isolation: Isolation | None = None

    @property
    def id(self) -> str:
        return f"agent/{self.name}"


class Answer(Stored, frozen=True, tag="answer"):
    """What a command came to. It is stored under a keyed hash of the command's key, if any.

    Attributes:
        request: A keyed hash of the key and of what the request said beside its content. Empty in
            format 1.
        detail: What the gate's refusal says beside its reason. A refusal of the gate is never
            stored.
    """

    ids: tuple[Id, ...] = ()
    refusal: Reason | None = None
    culprit: Id = 0
    digest: str = ""
    request: str = ""
    detail: str = ""

    @property
    def id(self) -> str:
        return f"answer/{self.digest}"


Row = (
    Node
    | Session
    | Given
    | Rebuild
    | Transaction
    | Grant
    | Cascade
    | Progress
    | Step
    | Note
    | Erasure
    | Identity
    | Policy
    | Trust
    | Tool
    | Agent
    | Answer
    | Healing
    | HealingStep
    | Revision
    | Version
    | Includes
)
#: The rows that have a key, and so can be erased.
Erasable = Node | Session | Grant | Note
