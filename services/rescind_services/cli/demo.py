"""`rescind demo`: a wrong tool result spreads from agent to agent, and is taken back."""

import tempfile
from dataclasses import dataclass, field
from typing import Any

import click
from click.core import ParameterSource

import rescind
from rescind_schema.messages import Message
from rescind_services import replay
from rescind_services.cli import output
from rescind_services.cli.invocation import Invocation, subcommand
from rescind_services.cli.replay import open_backend
from rescind_services.cli.reports import print_repair

_REPLY_TOKENS = 48
_QUESTION = "Repeat what you know about order 17."


@subcommand("demo")
@click.option("--model", default=replay.DEFAULT_MODEL, show_default=True, help="Name or folder.")
@click.option("--no-model", is_flag=True, help="Skip the steps that need a model.")
def demo(invocation: Invocation, model: str, no_model: bool) -> None:
    """Watch a wrong fact be revoked, repaired and corrected. Give --ledger to keep the result."""
    source = click.get_current_context().get_parameter_source("ledger")
    if source is not ParameterSource.COMMANDLINE:
        invocation.where = invocation.closing.enter_context(tempfile.TemporaryDirectory())
    ledger = invocation.ledger(create=True)
    if invocation.space_name in ledger.spaces():
        raise rescind.Invalid(
            f"space '{invocation.space_name}' is in use; name a new one with --space"
        )
    desk = _Desk(ledger.space(invocation.space_name), quiet=invocation.json)
    if no_model:
        desk.skipped = "--no-model was given"
    else:
        try:
            worker = replay.Worker(
                ledger, open_backend(model), replay.Decoding(_REPLY_TOKENS), memories=False
            )
            desk.worker = invocation.closing.enter_context(worker)
        except rescind.Error as error:
            desk.skipped = str(error)
    facts = desk.play()
    if invocation.json:
        output.print_json(facts)


@dataclass
class _Desk:
    space: rescind.Space
    quiet: bool
    worker: replay.Worker | None = None
    skipped: str | None = None
    #: The outside world: what the tools really did.
    refunds: list[int] = field(default_factory=list)
    held_orders: set[int] = field(default_factory=set)

    def play(self) -> dict[str, Any]:
        space = self.space
        space.trust("payments-api", 0.95)
        space.tool("hold_shipment", effect="reversible")
        triage = space.agent("triage", sources=["payments-api"])
        billing = space.agent("billing", sources=["payments-api"])

        self._heading("1. A wrong tool result spreads")
        slot: dict[str, Any] = {
            "subject": "order/17",
            "attribute": "charges",
            "source": "payments-api",
        }
        triage.remember("Order 17 was charged once.", value=1, **slot)
        triage.remember("Order 17 is being packed.", kind="summary")
        wrong = triage.observe("2 charges of 40 USD on order 17", source="payments-api")
        self._say("triage", f"is told by payments-api: {wrong.text}")
        twice = triage.remember("Order 17 was charged twice.", value=2, parents=[wrong], **slot)
        self._say("triage", f"believes: {twice.text}")
        due = triage.remember(
            "A refund of 40 USD is due on order 17.", kind="summary", parents=[twice]
        )
        self._say("triage", f"concludes: {due.text}")
        call = self._take_a_call(due)
        innocent = call.remember("The customer prefers email to phone calls.")
        self._say("support", f"reads that during a call, and notes: {innocent.text}")
        ticket, job = self._hand_over(triage, billing, due)
        for tool, run in (("hold_shipment", self._hold), ("refund", self._refund)):
            action = job.act(tool, {"order": 17}, run=run)
            self._say("billing", f"acts: {action.text} is {action.outcome}")
        chat = self._converse("chat-42")
        self._say("customer", f"asks: {_QUESTION}")
        self._say("concierge", f"answers: {chat.messages()[-1]['content']}")

        self._heading("2. The second charge was a test. One revocation withholds all that used it")
        repair = space.revoke(wrong, note="a test charge")
        if not self.quiet:
            print_repair(space, repair)
        for owed in repair.compensations:
            undone = space.compensate(owed, run=self._release)
            self._say("operator", f"undoes {undone.text}: it is {undone.outcome}")

        self._heading("3. The gate refuses a second refund")
        refusal = None
        try:
            billing.act("refund", {"order": 17}, basis=[due], run=self._refund)
        except rescind.Blocked as blocked:
            refusal = blocked.reason
            self._say("billing", f"tries again, and {blocked}")
        self._say("the bank", f"has paid {output.count(len(self.refunds), 'refund')}")

        self._heading("4. What saw the error and did not use it is still served")
        for note in space.agent("support").recall("email or phone?", kinds=["belief"], limit=1):
            self._say("support", f"still knows: {note.text}")

        self._heading("5. The sessions that read it are rebuilt")
        for session in (ticket, job, call):
            session.rebuild()
        self._say("billing", f"is left with: {job.messages()[-1]['content']}")
        self._say("support", "said nothing in its call, so that needs no model")
        rebuilt = self._rebuild(chat)

        self._heading("6. A wrong value is corrected where it stands")
        correction = self._correct(billing)
        facts = {"repair": repair, "refusal": refusal, "refunds": len(self.refunds)}
        more = {"healing": repair.healing, "innocent": innocent.id, "correction": correction}
        return facts | rebuilt | more | {"skipped": self.skipped}

    def _hand_over(
        self, triage: rescind.Agent, billing: rescind.Agent, due: rescind.Record
    ) -> tuple[rescind.Session, rescind.Session]:
        """Billing reads no memory. All that it has is triage's message, as from a queue."""
        ticket, task = triage.session("ticket-17"), "Hold order 17, and refund 40 USD."
        ticket.get(due)
        with rescind.received(ticket.stamp()):
            job = billing.session("job-17")
            job.add({"role": "user", "content": task})
        self._say("triage", f"tells billing: {task}")
        return ticket, job

    def _take_a_call(self, read: rescind.Record) -> rescind.Session:
        call = self.space.agent("support").session("call-7")
        call.get(read)
        call.add({"role": "user", "content": "I prefer email to phone calls."})
        return call

    def _correct(self, billing: rescind.Agent) -> rescind.Repair:
        fee = billing.remember(
            "A return costs 50 USD.", subject="return", attribute="fee", value=50
        )
        self._say("billing", f"believes: {fee.text}")
        repair = self.space.correct(fee, "A return costs 5 USD.", value=5, note="a typing error")
        for right in billing.history("return", "fee"):
            self._say("operator", f"corrects it, and billing believes: {right.text}")
        return repair

    def _rebuild(self, chat: rescind.Session) -> dict[str, Any]:
        if self.worker is None:
            rebuilt = chat.rebuild(None)
            self._say("concierge", f"is left with: {[m['content'] for m in chat.messages()[1:]]}")
            self._say("skipped", "the model: its turn was scripted, and is dropped, not made anew")
            self._say("because", str(self.skipped))
            return {"rebuilt": rebuilt, "equals_twin": None}
        (outcome,) = self.worker.repair(self.space)
        if (rebuilt := outcome.certificate) is None:
            raise rescind.Unavailable(f"the rebuild failed: {outcome.failure}")
        same = chat.messages() == self._converse("twin").messages()
        self._say("concierge", f"answers: {chat.messages()[-1]['content']}")
        self._say(
            "model",
            f"{rebuilt.model} kept {rebuilt.tokens_reused} tokens of its KV cache and "
            f"computed {rebuilt.tokens_recomputed}",
        )
        self._say(
            "twin", f"a session that never saw the error is {'equal' if same else 'DIFFERENT'}"
        )
        return {"rebuilt": rebuilt, "equals_twin": same}

    def _converse(self, name: str) -> rescind.Session:
        chat = self.space.agent("concierge").session(name)
        chat.add(
            {
                "role": "system",
                "content": "You are a shop's assistant. Answer in one short sentence.",
            }
        )
        found = sorted(chat.recall("order 17", kinds=["summary"]), key=lambda note: note.created_at)
        for note in found:
            chat.add({"role": "system", "content": note.text}, parents=[note])
        chat.add({"role": "user", "content": _QUESTION})
        reply: Message = {"role": "assistant", "content": " ".join(note.text for note in found)}
        if self.worker:
            reply = self.worker.model_for(self.space, chat)(chat.messages())
        chat.add(reply)
        return chat

    def _refund(self, order: int) -> None:
        self.refunds.append(order)

    def _hold(self, order: int) -> None:
        self.held_orders.add(order)

    def _release(self, order: int) -> None:
        self.held_orders.remove(order)

    def _heading(self, text: str) -> None:
        if not self.quiet:
            output.say(f"\n{text}\n", "bold cyan")

    def _say(self, who: str, text: str) -> None:
        if not self.quiet:
            output.say(f"{who:<10} {text}")
