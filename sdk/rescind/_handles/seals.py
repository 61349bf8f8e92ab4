"""Keys for a session's state outside the ledger, such as a graph's checkpoints."""

from collections.abc import Iterable

from rescind._client.channel import Channel
from rescind_schema.api import commands, queries
from rescind_schema.stored.sealing import new_key


def new_secret() -> str:
    """The secret for a key. The caller makes it, so that a request that is sent twice agrees."""
    return new_key().hex()


class Seals:
    """The methods of an agent and a session that issue such keys and fetch them again."""

    _channel: Channel

    def issue_seal(
        self, *, after: str | None = None, since: str | None = None, inputs: bool = False
    ) -> commands.Seal:
        """In a session, a key that is withheld and erased with what the session was given.

        Seal the state under its `secret`, and store only its `id` beside that.

        Args:
            after: The id of the key of the state that this one grew from. That key is returned
                again if the session has been given nothing since.
            since: The `position` that `open_seals` gave when that state was loaded. What the
                session was given before then, and has been taken back, is not in the state.
            inputs: The state holds inputs that are yet to be added as turns.
        """
        return self._channel.send(
            commands.IssueSeal, secret=new_secret(), after=after, since=since, inputs=inputs
        )

    def open_seals(self, ids: Iterable[str] = ()) -> queries.OpenedSeals:
        """Fetch the secrets of keys that this agent was issued, less those withheld or erased.

        Args:
            ids: The ids of up to 1,000 keys.
        """
        return self._channel.send(queries.OpenSeals, ids=list(ids))
