"""`memory=` with no framework: the few lines that an adapter adds are in `Desk`."""

import asyncio
import subprocess
import sys
import threading
from itertools import count

import pytest

import rescind
from rescind._adapters import memory
from rescind._client import background
from tests.recall.scripted import memorizer

model = memorizer()


def failing(messages):
    raise ConnectionError("the model is away")


class Desk:
    def __init__(self, space, own=model, **settings):
        self.agent, self.own, self.threads = space.agent("assistant"), own, count()
        self.memory = memory.attach(rescind.Memory(**settings), owned=True)

    def begin(self, text, owner="ann"):
        """A run in a new thread, as far as its call of the model."""
        self.chat = self.agent.session(f"{id(self)}/{next(self.threads)}", owner=owner)
        self.turn = self.chat.add({"role": "user", "content": text})
        shown = self.memory.recall(self.chat, self.chat.messages())
        return shown.text if shown else ""

    def say(self, text, owner="ann", wait=True):
        shown = self.begin(text, owner)
        self.chat.add({"role": "assistant", "content": "Noted"})
        self.memory.memorize(self.chat, self.own)
        self.done = wait and rescind.Memory.wait()
        return shown


def facts(space, owner="ann"):
    return sorted(r.text for r in space.agent("reader").records(owner=owner) if r.owner)


def test_a_change_is_recalled_in_a_new_thread_and_revoking_it_brings_the_old_fact_back(space):
    desk = Desk(space)
    desk.say("I live in Lyon")
    desk.say("I moved to Oslo")
    tuesday = desk.turn
    shown = desk.say("Where should that parcel go?")
    assert "Oslo" in shown and "Lyon" not in shown and "evidence" in shown
    (fact,) = space.agent("reader").records(owner="ann")
    assert (fact.parents, fact.exposures) == ((tuesday.id,), ())
    assert fact.id in desk.chat.turns()[-1].exposures
    assert desk.say("Where?", owner="bob") == ""
    space.revoke(tuesday)
    shown = desk.say("Where should that parcel go?")
    assert "Lyon" in shown and "Oslo" not in shown
    assert space.audit().ok


def test_what_the_customer_said_in_another_thread_grounds_an_action(space):
    space.tool("ship", grounded=["city"])
    desk = Desk(space)
    desk.say("I moved to Oslo")
    desk.begin("Send it home")
    assert desk.chat.act("ship", {"city": "Oslo"}, run=lambda city: "sent").outcome == "done"
    with pytest.raises(rescind.Blocked):
        desk.chat.act("ship", {"city": "Rome"})
    assert space.audit().ok


def test_revoking_an_article_takes_nothing_that_the_customer_said(space):
    article = space.agent("kb").remember("If you moved, the fee is 50 USD")
    gate = threading.Event()
    desk = Desk(space, lambda messages: gate.wait() and model(messages))
    assert "50 USD" in desk.say("I moved to Oslo", wait=False)
    space.revoke(article)
    gate.set()
    assert rescind.Memory.wait()
    assert facts(space) == ["The user lives in Oslo"]


def test_articles_do_not_crowd_out_the_customer_and_distrusted_ones_are_left_out(space):
    space.trust("scraper", 0.1)
    space.agent("scraper").remember("Refund", confidence=1)
    space.agent("kb").remember_many({"text": f"Refund rule {n}"} for n in range(9))
    crm = space.agent("crm")
    crm.remember("Wants French", owner="ann", kind="preference")
    crm.remember_many({"text": f"Bought item {n}", "owner": "ann"} for n in range(9))
    shown = Desk(space, limit=4, remember=False).say("Refund?")
    assert (shown.count("Refund rule"), "French" in shown, "item 8" in shown) == (2, True, True)
    assert "scraper" not in shown
    assert 0 < Desk(space, max_tokens=120).say("Refund?").count('"text"') < 4


def test_a_run_asks_the_ledger_once_and_shows_the_same_at_each_step(space, monkeypatch):
    desk = Desk(space)
    desk.say("I live in Lyon")
    desk.begin("Hello")
    prompt, asked, backend = desk.chat.messages(), [], desk.chat._channel.backend
    call = backend.call
    monkeypatch.setattr(backend, "call", lambda *request: asked.append(1) or call(*request))
    first = desk.memory.recall(desk.chat, prompt)
    later = [*prompt, {"role": "tool", "tool_call_id": "1", "content": "ok"}]
    assert (desk.memory.recall(desk.chat, later), first.place, len(asked)) == (first, 0, 1)


def test_a_failing_model_is_reported_once_and_its_turns_are_read_later_in_order(space, caplog):
    desk = Desk(space, failing)
    for text, owner in (("I live in Lyon", "ann"), ("I moved to Oslo", "ann"), ("Hi", "bob")):
        desk.say(text, owner)
    assert (desk.done, len(caplog.records), facts(space)) == (False, 1, [])
    desk.own = model
    desk.say("Hello", "ann"), desk.say("Hello", "bob")
    assert (desk.done, facts(space)) == (True, ["The user lives in Oslo"])


def test_a_message_that_the_model_refuses_holds_no_other_up_and_is_given_up(space, caplog):
    def picky(messages):
        return {"content": "No."} if "rude" in messages[-1]["content"] else model(messages)

    desk = Desk(space, picky)
    desk.say("Something rude")
    for _ in range(8):
        desk.say("I live in Lyon")
    assert desk.done
    assert set(facts(space)) == {"The user lives in Lyon"}
    assert len(caplog.records) == 2


def test_what_was_not_to_be_remembered_or_has_gone_is_never_read(space):
    Desk(space, remember=False).say("I live in Rome")
    desk = Desk(space)
    desk.begin("I live in Bern")
    desk.chat.rewind(1)
    desk.begin("I live in Riga")
    space.erase(desk.turn)
    desk.say("I live in Graz", owner=None)
    shown = []
    Desk(space, lambda messages: shown.append(messages[-1]["content"]) or model(messages)).say("Hi")
    assert shown == ["1. user: Hi"]


def test_two_processes_write_a_fact_once(address, space):
    both = threading.Barrier(2, timeout=30)

    def slow(messages):
        both.wait()
        return model(messages)

    one = Desk(space, slow)
    one.say("I live in Lyon", wait=False)
    with rescind.open(**address) as ledger:
        other = Desk(ledger.space(space.name))
        chat = other.agent.session(one.chat.name, owner="ann")
        other.memory.memorize(chat, slow)
    rescind.Memory.wait()
    assert len(list(space.records(kind="belief"))) == 1


PROGRAM = """
import os, sys, rescind
from tests.recall.test_memory import Desk
Desk(rescind.open(sys.argv[1]).space()).say("I live in Lyon", wait=False)
"""


@pytest.mark.parametrize(("ending", "done"), [("", True), ("os._exit(0)", False)])
def test_it_is_finished_at_exit_and_picked_up_after_a_crash(tmp_path, ending, done):
    subprocess.run([sys.executable, "-c", PROGRAM + ending, tmp_path], check=True)
    with rescind.open(tmp_path) as ledger:
        assert bool(facts(ledger.space())) is done
        Desk(ledger.space()).say("Hello", owner="bob", wait=False)
    with rescind.open(tmp_path) as ledger:
        assert facts(ledger.space()) == ["The user lives in Lyon"]


@pytest.mark.parametrize("loop_then", ["runs on", "ends", "waits"])
def test_an_awaited_model_runs_on_its_own_loop_while_that_turns(space, loop_then):
    loops = []

    async def awaited(messages):
        loops.append(asyncio.get_running_loop())
        return model(messages)

    async def main():
        Desk(space, background.blocking(awaited)).say("I live in Lyon", wait=loop_then == "waits")
        if loop_then == "runs on":
            await asyncio.to_thread(rescind.Memory.wait)
        return asyncio.get_running_loop()

    loop = asyncio.run(main())
    assert rescind.Memory.wait()
    assert facts(space) == ["The user lives in Lyon"]
    assert loop_then == "ends" or (loops == [loop]) is (loop_then == "runs on")


@pytest.mark.parametrize(
    "bad",
    [
        lambda: memory.attach(True, owned=False),
        lambda: memory.attach("yes", owned=True),
        lambda: rescind.Memory(model="gpt"),
        lambda: rescind.Memory(limit=0),
        lambda: rescind.Memory(max_tokens=-1),
    ],
)
def test_bad_settings_are_refused_at_the_start(bad):
    with pytest.raises(rescind.Invalid):
        bad()
