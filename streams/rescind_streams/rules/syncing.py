"""Storing a new version of a document.

A passage that is the same as before keeps its record. One that was edited or removed is superseded,
which taints nobody, and its successor takes its slot, so that the gate knows the two for versions
of one thing. Text that was taken back is known again by a keyed hash, and is not stored anew.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from rescind_schema import limits
from rescind_schema.api import commands
from rescind_schema.errors import Invalid
from rescind_schema.stored import codec, events
from rescind_schema.stored.contents import Body
from rescind_schema.stored.rows import Node, Readers, Version
from rescind_schema.stored.vocabulary import Cause, Kind, Reason, State
from rescind_schema.values import canonical
from rescind_streams.rules import amendments
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.draft import Draft
from rescind_streams.rules.lineage import restrictions
from rescind_streams.rules.reads import documents
from rescind_streams.rules.records import slots
from rescind_streams.state.store import Index, tool_key
from rescind_streams.state.tables import Tables

#: With so many words, a text that was taken back means the same under another heading,
_WORDS_OF_A_CLAIM = 4
#: and with so many, in another document.
_WORDS_OF_A_COPY = 12


class Passage(NamedTuple):
    #: Those that it stands under, from the title down.
    headings: tuple[str, ...]
    words: str

    @property
    def heading(self) -> str:
        return self.headings[-1] if self.headings else ""

    @property
    def text(self) -> str:
        """A model is shown a passage alone, so it says where it stands."""
        return f"{' > '.join(self.headings)}\n\n{self.words}" if self.headings else self.words


class Edition(NamedTuple):
    """A document as its source now has it. With no passages, it is removed."""

    name: str
    passages: list[Passage]
    readers: tuple[str, ...] = ()
    metadata: dict[str, Any] = {}  # noqa: RUF012 - never changed
    #: A hash of what the passages were made from.
    fingerprint: bytes = b""

    def body(self, passage: Passage) -> Body:
        metadata = {"document": self.name, "heading": passage.heading, **self.metadata}
        return Body(passage.text, subject=self.name, metadata=metadata)

    def size(self) -> int:
        """Raises if its version would not fit one entry."""
        each = len(codec.encode(self.body(Passage((), ""))))
        size = sum(each + len(f"{p.text}{p.heading}".encode()) for p in self.passages)
        if len(self.passages) > limits.TRANSACTION_RECORDS or size > limits.TRANSACTION_BYTES:
            raise Invalid(
                f"a document may have {limits.TRANSACTION_RECORDS:,} passages and "
                f"{limits.TRANSACTION_BYTES:,} bytes with their metadata, and this one has "
                f"{len(self.passages):,} and {size:,}; split it"
            )
        return size


def digest(tables: Tables, source: str, fingerprint: bytes) -> int:
    """Passages have their source's trust, so a change of that makes a new version too."""
    return documents.tag(tables, "version", fingerprint, tables.trust(source))


def taken_back(tables: Tables, source: str) -> Iterator[Node]:
    nodes = map(tables.node, tables.members(Index.WITHDRAWN, tool_key(source)))
    return (node for node in nodes if node.source == source)


class Shelf:
    """One source's documents, for the length of one write."""

    def __init__(self, draft: Draft, source: str) -> None:
        self._draft, self._source, self._authority = draft, source, draft.trust(source)
        self._taken_back: dict[int, list[Node]] = defaultdict(list)
        for node in taken_back(draft, source):
            self._taken_back[node.wording].append(node)
        #: The names of the documents that hold text which was taken back.
        self.withheld: list[str] = []
        #: The passages that it has recorded, each with its text.
        self.written: dict[int, str] = {}

    def store(self, edition: Edition) -> Version | None:
        """None if the passages and their readers are as they were."""
        draft = self._draft
        before = next(documents.versions(draft, edition.name, self._source), None)
        old = before.passages if before else ()
        places, readers = self._places(edition, old), restrictions.only(edition.readers)
        left_out = len(places) < len(edition.passages)
        kept = tuple(number for _, number in places if number)
        if left_out or any(draft.node(number).tainted for number in kept):
            self.withheld.append(edition.name)
        same_readers = not (before and kept) or before.readers == readers
        if tuple(number for _, number in places) == old and same_readers:
            return None
        for node in () if same_readers else list(documents.standing_for(draft, kept)):
            if not node.doomed:
                given = commands.Declassify(record=draft.public(node.id), readers=edition.readers)
                amendments.declassify(draft, Actor(None), given)
        gone = _gone_after(old, set(kept))
        retired = [n.id for run in gone.values() for n in documents.standing_for(draft, (*run,))]
        numbers, anchor = [], 0
        for passage, number in places:
            if not number:
                forerunner = gone[anchor].popleft() if gone[anchor] else 0
                numbers.append(self._record(edition, passage, readers, forerunner))
            else:
                numbers.append(anchor := number)
        self._retire(tuple(number for run in gone.values() for number in run))
        # What was left out comes back with the next sync, if its revocation has been undone.
        unchanged_by = 0 if left_out else digest(draft, self._source, edition.fingerprint)
        name = documents.name_tag(draft, edition.name)
        return self._publish(before, name, tuple(numbers), tuple(retired), readers, unchanged_by)

    def remove(self, version: Version) -> Version:
        retired = tuple(node.id for node in documents.standing_for(self._draft, version.passages))
        self._retire(version.passages)
        return self._publish(version, version.name_tag, (), retired, version.readers, 0)

    def _places(self, edition: Edition, old: tuple[int, ...]) -> list[tuple[Passage, int]]:
        """The passages that the version will have, each with the record that it keeps, or 0."""
        by_text: dict[str, deque[int]] = defaultdict(deque)
        served, wanted = set(), (self._authority, canonical(edition.metadata))
        for node in map(self._draft.node, old):
            body = self._draft.body(node)
            alike = (node.authority, canonical(documents.own_fields(body.metadata))) == wanted
            if alike or node.tainted:
                by_text[body.text].append(node.id)
            if node.live:
                served.add(node.wording)
        places = []
        for passage in edition.passages:
            if same := by_text.get(passage.text):
                places.append((passage, same.popleft()))
            elif not (self._taken_back and self._was_taken_back(edition, passage, served)):
                places.append((passage, 0))
        return places

    def _was_taken_back(self, edition: Edition, passage: Passage, served: set[int]) -> bool:
        wording, words = self._wording(passage), len(passage.words.split())

        def is_the_same(node: Node) -> bool:
            body = self._draft.body(node)
            here = body.subject == edition.name
            return (
                node.erased
                or body.metadata["heading"] == passage.heading
                or words >= (_WORDS_OF_A_CLAIM if here else _WORDS_OF_A_COPY)
            )

        return wording not in served and any(map(is_the_same, self._taken_back.get(wording, ())))

    def _wording(self, passage: Passage) -> int:
        return documents.tag(self._draft, "wording", passage.words.split())

    def _record(self, edition: Edition, passage: Passage, readers: Readers, forerunner: int) -> int:
        draft = self._draft
        number = draft.new_id()
        node = Node(
            number,
            Kind.PASSAGE,
            State.TENTATIVE,
            self._source,
            self._source,
            self._authority,
            draft.now,
            dated=number,
            slot=draft.node(forerunner).line if forerunner else 0,
            readers=readers,
            wording=self._wording(passage),
        )
        outgoing = list(documents.standing_for(draft, (forerunner,) if forerunner else ()))
        draft.attach_body(number, edition.body(passage))
        draft.emit(events.Recorded(node))
        for old in outgoing:
            self._supersede(old, number)
        slots.enter(draft, node)
        self.written[number] = passage.text
        return number

    def _retire(self, numbers: tuple[int, ...]) -> None:
        for node in list(documents.standing_for(self._draft, numbers)):
            self._supersede(node, 0)

    def _supersede(self, node: Node, successor: int) -> None:
        """It leaves its slot's contest, so that no revocation brings old wording back."""
        draft = self._draft
        if node.tainted:
            draft.move(node, node.state, node.reason, node.cause, order=0)
            return
        draft.move(node, State.SUPERSEDED, Reason.SUPERSEDED, successor, order=0)
        if next(draft.members(Index.CHILDREN, node.id), 0):
            draft.begin_cascade(Cause.SUPERSEDED, (node.id,))

    def _publish(
        self,
        before: Version | None,
        name_tag: int,
        passages: tuple[int, ...],
        retired: tuple[int, ...],
        readers: Readers,
        unchanged_by: int,
    ) -> Version:
        draft = self._draft
        version = Version(
            draft.new_id(),
            draft.now,
            self._source,
            name_tag,
            passages,
            retired,
            readers,
            previous=before.id if before else 0,
            digest=unchanged_by,
        )
        draft.emit(events.Versioned(version))
        return version


def _gone_after(old: tuple[int, ...], kept: set[int]) -> dict[int, deque[int]]:
    """The old passages that go, by the kept one that they followed; by 0 at the start."""
    gone: dict[int, deque[int]] = defaultdict(deque)
    anchor = 0
    for number in old:
        if number in kept:
            anchor = number
        else:
            gone[anchor].append(number)
    return gone
