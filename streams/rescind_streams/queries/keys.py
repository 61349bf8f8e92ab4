"""Which idempotency keys an agent has used."""

from rescind_schema import commands, queries
from rescind_schema.rows import Answer
from rescind_streams.protocol.actor import Actor
from rescind_streams.protocol.idempotency import digest_of
from rescind_streams.state.tables import Tables


def spent(tables: Tables, actor: Actor, query: queries.SpentKeys) -> list[bool]:
    writes = (commands.Remember(memories=[], agent=query.agent, key=key) for key in query.keys)
    return [bool(tables.find(Answer, f"answer/{digest_of(tables, write)}")) for write in writes]
