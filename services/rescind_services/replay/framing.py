"""The instructions, tools and decoding for a session: those that it recorded, or the worker's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from rescind_schema import messages
from rescind_schema.api.setups import PlacedSetup, Setup
from rescind_schema.errors import Invalid
from rescind_schema.messages import Message, transcripts
from rescind_schema.stored.vocabulary import Voice
from rescind_services.replay.backend import Decoding, Request, SessionKey


class _Recorded(msgspec.Struct):
    """The parts of a recorded decoding that every back end has, under each provider's names."""

    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    seed: int | None = None


@dataclass(frozen=True)
class Framing:
    """Makes a session's requests.

    Attributes:
        decoding: The worker's, for whatever the session did not record.
        tools: The worker's, for a session that recorded no set-up.
        any_model: The back end's own model stands in for the recorded one.
        setups: What the session recorded, oldest first.
    """

    decoding: Decoding
    tools: Sequence[dict[str, Any]] = ()
    any_model: bool = False
    setups: Sequence[PlacedSetup] = ()

    def of(self, setups: Sequence[PlacedSetup]) -> "Framing":
        """The same, for a session with these set-ups."""
        return replace(self, setups=setups)

    def of_agent(self, agent: str | None) -> "Framing":
        """The same, for one of the agents that share the session."""
        return self.of([s for s in self.setups if s.agent in (None, agent)] or self.setups)

    def request(
        self,
        key: SessionKey,
        shown: Sequence[Message],
        transcript: Sequence[Message] | None = None,
        draft: Message | None = None,
    ) -> Request:
        """For the turn after `transcript`, of which the model is `shown` all or the latter part.

        Without a transcript, it is for the session's next turn.
        """
        dialect = messages.dialect_of([*shown, *filter(None, [draft])])
        if not self.setups:
            return Request(shown, key, self.decoding, draft, self.tools, dialect=dialect)
        setup = self.setups[-1] if transcript is None else self._after(transcript)
        if dialect == "chat":  # Which is also what messages of plain text are taken for.
            dialect = _dialect(setup)
        model = None if self.any_model else setup.model
        if setup.shown is not None and transcript is not None:
            shown = transcripts.last(shown, setup.shown)
        prompt, decoding = _instructed(shown, setup.instructions), self._decoding(setup)
        constant = all(_frame(each) == _frame(setup) and each.shown is None for each in self.setups)
        request = Request(prompt, key, decoding, draft, setup.tools, model, dialect, api=setup.api)
        return replace(request, as_recorded=constant and not self.any_model)

    def _after(self, transcript: Sequence[Message]) -> Setup:
        """The first set-up also stands for the turns before it was recorded."""
        inputs = [at for at, m in enumerate(transcript, 1) if messages.voice(m) is Voice.INPUT]
        since = transcript[max(inputs, default=0) :]
        here = len(inputs), sum(len(messages.results(message)) for message in since)
        begun = (
            setup
            for setup in reversed(self.setups)
            if (setup.inputs, math.inf if setup.results is None else setup.results) <= here
        )
        return next(begun, self.setups[0])

    def _decoding(self, setup: Setup) -> Decoding:
        try:
            said = msgspec.convert(setup.decoding, _Recorded)
        except msgspec.ValidationError as error:
            raise Invalid(f"the session's recorded decoding is malformed: {error}") from None
        limit = said.max_completion_tokens or said.max_output_tokens or said.max_tokens
        ours = self.decoding
        form = {"response_format": {"type": "json_schema", "json_schema": setup.output}}
        return Decoding(
            limit or ours.max_new_tokens,
            ours.temperature if said.temperature is None else said.temperature,
            ours.seed if said.seed is None else said.seed,
            {**ours.options, **setup.decoding, **(form if setup.output else {})},
            setup.date,
        )


def _frame(setup: Setup) -> tuple[Any, ...]:
    return setup.model, setup.instructions, setup.tools


def _dialect(setup: Setup) -> str:
    if setup.dialect in messages.DIALECTS:
        return str(setup.dialect)
    return (
        "anthropic"
        if setup.api == "anthropic" or any("input_schema" in tool for tool in setup.tools)
        else "chat"
    )


def _instructed(shown: Sequence[Message], instructions: str) -> Sequence[Message]:
    """A client that asks for a live turn may have put the instructions in front itself."""
    there = shown and messages.is_instruction(shown[0]) and messages.said(shown[0]) == instructions
    if there or not instructions:
        return shown
    return [{"role": "system", "content": instructions}, *shown]
