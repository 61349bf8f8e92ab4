"""The items of a store as one agent and one owner find them. Nothing here is tracked."""

from collections.abc import Iterable, Iterator
from itertools import count
from time import time

from rescind._adapters import store_items
from rescind._adapters.store_items import Namespace, Version
from rescind._handles.agent import Agent
from rescind_schema import limits
from rescind_schema.api.records import Record
from rescind_schema.stored.scope import ContextValue

#: The time of an item's last refresh is a record of its own, since a fresh copy of the item would
#: leave the old one to come back when the copy is revoked. Its scope keeps it out of every recall.
_REFRESHES = "langgraph-ttl"
_REFRESH_SCOPE: dict[str, ContextValue] = {"purpose": _REFRESHES}
#: Most searches end within their first page, and a page that is thrown away is wasted work.
_FIRST_PAGE = 50


class Items:
    def __init__(self, agent: Agent, owner: str | None) -> None:
        self._agent, self.owner = agent, owner

    def holder(self, namespace: Namespace, key: str) -> Version | None:
        """What fills an item's slot, which may be a delete or have expired."""
        slot = store_items.subject_of(namespace), store_items.attribute_of(key)
        return store_items.read(self._agent.belief(*slot, owner=self.owner))

    def holders(self, prefix: Namespace) -> list[Version]:
        """The same for every slot under a prefix, latest first."""
        records = self._agent.records(
            subject_prefix=store_items.subject_of(prefix), owner=self.owner
        )
        if self.owner:
            shared = self._agent.records(subject_prefix=store_items.subject_of(prefix))
            records = iter([*shared, *records])
        # An owner's own value comes last, and so hides the one that holds for everybody.
        latest = {(v.namespace, v.key): v for v in _under(prefix, records)}
        return sorted(latest.values(), key=lambda v: v.record.created_at, reverse=True)

    def ranked(self, prefix: Namespace, query: str) -> Iterator[Version]:
        """The indexed items under a prefix that match a query, best first."""
        offset = 0
        for page in count():
            limit = limits.PAGE_ITEMS if page else _FIRST_PAGE
            found = self._agent.recall(
                query,
                limit=limit,
                offset=offset,
                where={"indexed": True},
                order="cosine",
                subject_prefix=store_items.subject_of(prefix),
                owner=self.owner,
            )
            yield from (version for version in _under(prefix, found) if self._holds(version))
            if len(found) < limit:
                return
            offset += limit

    def present(self, version: Version) -> bool:
        return version.value is not None and not self.expired(version)

    def expired(self, version: Version) -> bool:
        if version.ttl_minutes is None:
            return False
        now, seconds = time(), version.ttl_minutes * 60
        if now - version.record.created_at.timestamp() < seconds:
            return False
        refresh = self._agent.belief(_REFRESHES, version.record.id, context=_REFRESH_SCOPE)
        return refresh is None or now - float(refresh.value) >= seconds

    def refresh(self, versions: Iterable[Version]) -> None:
        common = {"text": "", "subject": _REFRESHES, "source": _REFRESHES, "scope": _REFRESH_SCOPE}
        now = time()
        if due := [v.record.id for v in versions if v.ttl_minutes is not None]:
            self._agent.remember_many({**common, "attribute": id, "value": now} for id in due)

    def _holds(self, version: Version) -> bool:
        if version.record.owner == self.owner:
            return True
        holder = self.holder(version.namespace, version.key)
        return holder is not None and holder.record.id == version.record.id


def _under(prefix: Namespace, records: Iterable[Record]) -> Iterator[Version]:
    versions = filter(None, map(store_items.read, records))
    return (version for version in versions if version.namespace[: len(prefix)] == prefix)
