"""Whose view decides whether a record applies to a call.

A record that came through another agent was given to that agent, under its name, owner and context.
What applied there applies to the helper that acts on its word, at the helper's own risk.
"""

from collections.abc import Iterator
from functools import cached_property

from rescind_schema.api import queries
from rescind_schema.stored import rows
from rescind_schema.stored.rows import Node
from rescind_streams.rules.actor import Actor
from rescind_streams.rules.context.inputs import Inputs
from rescind_streams.rules.context.senders import exposures
from rescind_streams.rules.reads.visibility import View


class Relays:
    def __init__(self, view: View) -> None:
        self.view = view

    @cached_property
    def inputs(self) -> Inputs:
        """All that the caller's session has been given, by whomever."""
        tables, actor = self.view.tables, self.view.actor
        inputs = Inputs.of_session(tables, actor.session) if actor.session else Inputs(tables)
        # It may act on another's word without having recorded that as a turn.
        return inputs.take(exposures(tables, actor)) if actor.told or actor.caller else inputs

    def views_of(self, node: Node) -> Iterator[View]:
        """The caller's own, and then those of the agents through which the record came."""
        yield self.view
        tables, actor = self.view.tables, self.view.actor
        if not (actor.session or actor.told or actor.caller):
            return
        for number in sorted(self.inputs.readers_of(node)):
            session = tables.need(rows.Session, number)
            body, asked = tables.body(session), queries.Read[None](risk=self.view.risk)
            for name in (session.agent, *session.guests):
                if (number, name) != (actor.session_id, actor.writer.name):
                    reader = Actor(tables.agent(name), session, None, body.owner, body.context)
                    yield View(tables, reader, asked)
