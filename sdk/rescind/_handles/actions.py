"""The operator's say over actions: permitting them, and dealing with their outcomes."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from rescind._client.channel import Ref, id_of
from rescind._handles import acting
from rescind._handles.reading import Reader
from rescind_schema.api import commands, queries
from rescind_schema.api.records import Grant, Objection, Record
from rescind_schema.errors import ActionFailed, Unavailable
from rescind_schema.stored.vocabulary import Outcome, Risk


class Actions(Reader):
    """The methods of a `Space` for grants, approvals and outcomes."""

    def grant(
        self,
        tool: str,
        *,
        by: str,
        arguments: Mapping[str, Any] | None = None,
        agent: str | None = None,
        owner: str | None = None,
        max_risk: Risk | str | None = None,
        expires: datetime | timedelta | None = None,
        uses: int = 1,
        key: str | None = None,
    ) -> Grant:
        """Record a person's permission to use a tool, ahead of the call.

        Args:
            tool: The tool's name.
            by: Who gives the permission.
            arguments: The exact arguments that it allows, or a filter such as `{"usd": {"$lte":
                500}}`. By default, any.
            agent: Only for this agent.
            owner: Only for calls on behalf of this owner.
            max_risk: Only up to this risk.
            expires: When it lapses, or after how long. By default, never.
            uses: How many calls it allows.
            key: An idempotency key. A retry with the same key gives the first answer and writes
                nothing.
        """
        return self._channel.send(
            commands.GrantTool,
            tool=tool,
            by=by,
            arguments=arguments,
            to=agent,
            owner=owner,
            max_risk=max_risk,
            expires=None if isinstance(expires, timedelta) else expires,
            seconds=expires.total_seconds() if isinstance(expires, timedelta) else None,
            uses=uses,
            key=key,
        )

    def grants(self) -> list[Grant]:
        """All grants, oldest first, including those that are used up or revoked."""
        return self._channel.send(queries.ListGrants)

    def approve(self, request: Ref, *, by: str, note: str | None = None) -> Record:
        """Allow one run of a call that waits for approval.

        Args:
            request: A record from `pending().approvals`, or the id in `Blocked.request`.
            by: Who decided.
            note: Why, for whoever reviews it later.
        """
        return self._channel.send(commands.Approve, request=id_of(request), by=by, note=note)

    def deny(self, request: Ref, *, by: str, note: str | None = None) -> Record:
        """Refuse a call that waits for approval, or withdraw an approval that is not yet used.

        Args:
            request: A record from `pending().approvals`, or the id in `Blocked.request`.
            by: Who decided.
            note: Why. The model is told this.
        """
        return self._channel.send(commands.Deny, request=id_of(request), by=by, note=note)

    def objections(self, *, since: datetime | None = None) -> list[Objection]:
        """What the gate would have refused in shadow mode, by tool and reason.

        Args:
            since: Count only the calls from this time on.
        """
        return self._channel.send(queries.ListObjections, since=since)

    def settle(
        self,
        action: Ref,
        outcome: Outcome | str = "done",
        *,
        result: Any = None,
        note: str | None = None,
        by: str | None = None,
    ) -> Record:
        """Record what became of an action, such as one that is in doubt.

        Args:
            action: The action, or its id.
            outcome: "done", "failed" or "compensated".
            result: What the tool returned.
            note: How you know.
            by: Who says so.
        """
        return self._channel.send(
            commands.Settle,
            action=id_of(action),
            outcome=outcome,
            result=acting.storable(result),
            note=note,
            by=by,
        )

    def compensate(self, action: Ref, *, run: acting.Tool) -> Record:
        """Reverse an action that a repair listed under `compensations`.

        Args:
            action: The action, or its id.
            run: Reverses it, and is called with the action's own arguments as keywords. If it
                raises `ActionFailed`, the compensation is still owed. Any other exception leaves it
                in doubt, until `settle` says "compensated" or "done".
        """
        acting.check_tool(run, self.get(action).arguments)
        claim = self._channel.send(commands.Compensate, action=id_of(action))
        if not claim.run:
            return claim.action
        try:
            if not isinstance(claim.action.arguments, dict):
                said = f"the arguments of {claim.action.id} are not an object; settle it"
                raise acting.NeverStarted(said)
            acting.check_finished(run(**claim.action.arguments))
        except (ActionFailed, acting.NeverStarted):
            with suppress(Unavailable):
                self.settle(action, Outcome.DONE)
            raise
        return self.settle(action, Outcome.COMPENSATED)

    def acknowledge(self, action: Ref, *, note: str | None = None, by: str | None = None) -> Record:
        """Mark an action that a repair listed, or that its tool contradicted, as dealt with.

        It leaves `pending`, and the gate no longer refuses the same call as `repeated`.

        Args:
            action: The action, or its id.
            note: Why, for whoever reviews it later.
            by: Who decided.
        """
        return self._channel.send(commands.Acknowledge, action=id_of(action), note=note, by=by)
