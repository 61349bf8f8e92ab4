"""A session's record of how its turns are made."""

import datetime
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from rescind._client.channel import Channel
from rescind_schema.api import commands, queries
from rescind_schema.api.setups import PlacedSetup


class Setups:
    """The methods of a `Session` that say how its model is called."""

    _channel: Channel

    def record_setup(
        self,
        model: str,
        *,
        instructions: str | None = None,
        tools: Iterable[Mapping[str, Any]] = (),
        decoding: Mapping[str, Any] | None = None,
        date: datetime.date | None = None,
        dialect: str | None = None,
        api: Literal["chat", "responses", "anthropic", "gemini"] | None = None,
        output: Mapping[str, Any] | None = None,
        shown: int | None = None,
        private: bool = False,
    ) -> None:
        """Say how the model's next turns are made, so that a worker can rebuild them alike.

        It is sealed, and erased with the session. Call it before each model call if you like:
        nothing is written unless something has changed. A change holds from that place on, and the
        first set-up also stands for earlier turns. A worker passes on only the decoding
        parameters that it knows, and leaves out tools that a provider runs.

        Args:
            model: The model's name, as its provider or server knows it.
            instructions: The system prompt, if it is not one of the session's turns. Where it
                quotes a record that the session was given, that part goes if the record does.
            tools: The tools' schemas, as OpenAI's or Anthropic's API takes them.
            decoding: The request's other parameters, under the provider's own names, such as
                `temperature`, `max_tokens` or `reasoning`. Those that are None are left out.
            date: The day that the model's chat template takes for today. By default, today in UTC.
            dialect: `"chat"`, `"responses"` or `"anthropic"`, for a session whose messages do not
                show their format yet.
            api: The API through which you ask. A worker uses the same if its endpoint has it.
            output: The form that replies must have: a `name`, a JSON `schema`, and whether it is
                `strict`.
            shown: The model is shown only this many of the last messages. `window` notes its own
                `limit`.
            private: You change the prompt on its way to the model, as by redacting it, and do not
                `revise` the session to match. No worker rebuilds such a session.
        """
        setup = {
            "model": model,
            "instructions": instructions or "",
            "tools": list(tools),
            "decoding": {name: set_ for name, set_ in (decoding or {}).items() if set_ is not None},
            "date": date,
            "dialect": dialect,
            "api": api,
            "output": output,
            "shown": shown,
            "private": private,
        }
        self._channel.send(commands.RecordSetup, setup=setup)

    def setups(self) -> list[PlacedSetup]:
        """Each set-up that `record_setup` stored, oldest first, with the place where it starts."""
        return self._channel.send(queries.ListSetups)
