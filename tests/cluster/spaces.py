"""Spaces loaded straight from a cluster, as a gateway has them, and ways to look underneath."""

import rescind
from rescind_schema import ids
from rescind_schema.api import commands
from rescind_schema.stored import codec
from rescind_schema.stored.contents import BODY, RESULT, VECTOR
from rescind_streams.dispatch.decide import decide
from rescind_streams.engine.loop import Engine
from rescind_streams.service import Service
from rescind_streams.state.evolve import fold, put
from rescind_streams.state.store import Index, MemoryStore
from rescind_streams.state.tables import Tables
from tests.chats import asks, call, model, user


class Loaded:
    def __init__(self, cluster, name):
        self.storage = cluster.storage(name)
        self.engine = Engine(name, self.storage)
        self._service = Service(self.engine)
        self.space = rescind.Ledger(self).space(name)
        self.agent = self.space.agent("a")

    def call(self, space, request):
        return self._service.execute(request)

    def state(self):
        return self.engine.read(lambda draft: _all_of(draft.store))

    def entry_for(self, text):
        """An entry and its keys, decided now and not appended: a writer that is about to pause."""

        def prepare(draft):
            decide(draft, commands.Remember(agent="a", memories=[commands.Memory(text=text)]))
            return self.engine._seal(draft)

        return self.engine.read(prepare)


def state_by_log(cluster, name):
    """What `Loaded.state` should be, found without the views' rows."""
    store, keys = MemoryStore(), {}
    for data in cluster.storage(name).log.read(0):
        entry = codec.decode_entry(data)
        held = cluster.keys.get(name, [part.id for part in entry.sealed])
        keys |= {row: key for row, nonce, key in held if nonce == entry.nonce}
        fold(store, entry, codec.head_after(entry, data), keys.get)
    return _all_of(store)


def _all_of(store):
    """Tables cannot be listed, so this asks for whatever the numbered rows can lead to."""
    numbers = range(store.head.last_id + 1)
    again = Tables(MemoryStore())
    content = {(n, name): store.part(n, name) for n in numbers for name in (BODY, RESULT, VECTOR)}
    again.changes.parts = {n: {BODY: data} for n in numbers if (data := content[n, BODY])}
    for row in filter(None, map(store.row, numbers)):
        put(again, row)
    places = {*again.changes.links, *((index, 0) for index in Index)}
    places |= {(index, n) for index in (Index.HOLDERS, Index.STEPS) for n in numbers[:100]}
    names = ["identity", "policy", "trust/a", *(f"progress/{n}" for n in numbers[:100])]
    return {
        "head": store.head,
        "rows": {key: store.row(key) for key in (*numbers, *names)},
        "content": content,
        "links": {place: list(store.members(*place, 0, False)) for place in places},
    }


def send(cluster, name, data):
    """Put bytes on a space's partition, whatever they are."""
    return cluster.topic.append(cluster.partition(name), name.encode(), data)


def number(record):
    public = getattr(record, "id", record)
    return ids.number(public.partition("-")[0], public)


def keys_held(cluster, name):
    cql = "SELECT id, nonce FROM keys WHERE space = ? AND bucket = 0"
    return set(cluster.database.run(cql, name))


def eventful_life(space):
    """Changes rows of most kinds, most of them more than once. Yields between the writes."""
    agent = space.agent("a")
    yield space.trust("a", 0.95)
    yield (seen := agent.observe("charged twice"))
    yield (owed := agent.remember("owed 40", subject="o", attribute="x", value=40, parents=[seen]))
    yield (chat := agent.session("chat", owner="ann"))
    yield chat.add(user("my card is 4111"))
    yield chat.get(owed)
    yield chat.add(asks(asked := call("refund", order=17)))
    yield chat.call(asked, run=lambda order: "sent")
    yield chat.add(model("done"))
    yield (tx := agent.transaction())
    yield tx.remember("owed 50", subject="o", attribute="x", value=50)
    yield tx.commit()
    yield space.revoke(seen, note="a test charge")
    yield chat.rebuild(None)
    yield space.erase(owner="ann")
    yield space.erase(owed)
    yield agent.remember("owed 60", subject="o", attribute="x", value=60, key="last")
