"""The checker passes a real history, and catches each fault that is planted in it."""

import time
from contextlib import closing

import msgspec
import pytest

import rescind
from benchmarks.chaos import clients, episodes
from benchmarks.chaos.checker import CHECKS, judge
from benchmarks.chaos.history import Delivery, Effect, Episode, Fact, History, Operation
from rescind_services.gateway.server import running
from rescind_streams.embedded import Folder


def op(kind, key, start, outcome="ok", **fields):
    return Operation(
        kind=kind, space="s", key=key, start=start, end=start + 1, outcome=outcome, **fields
    )


def story():
    """r1 has a child and an action, and is revoked at 10 to 11. r4 stands; r5 is erased."""
    return History(
        operations=[
            op("remember", "a", 0, ids=["r1"]),
            op("remember", "b", 2, target="r1", ids=["r2"]),
            op("act", "c", 4, target="r2", ids=["r3"]),
            op("remember", "d", 6, ids=["r4"]),
            op("remember", "e", 6, ids=["r5"]),
            op("revoke", "f", 10, target="r1", ids=["x1"]),
            op("erase", "g", 12, target="r5", ids=["x2"]),
        ],
        effects=[Effect("c", 4.5)],
        deliveries=[
            Delivery("s", (7, 0), "x1", ["r1"], 12),
            Delivery("s", (8, 0), "x2", ["r5"], 14),
        ],
        facts=[
            Fact("r1", "a/0", live=False),
            Fact("r2", "b/0", "r1", live=False),
            Fact("r3", "c", "r2", action=True, listed=True),
            Fact("r4", "d/0"),
            Fact("r5", None, live=False),
        ],
        audits={"s": []},
        views={"s": []},
    )


def adding(*things):
    lists = {Operation: "operations", Effect: "effects", Fact: "facts", Delivery: "deliveries"}
    lists[Episode] = "episodes"
    return lambda history: [getattr(history, lists[type(each)]).append(each) for each in things]


def changing(record, **fields):
    def change(history):
        [fact] = [fact for fact in history.facts if fact.id == record]
        for name, value in fields.items():
            setattr(fact, name, value)

    return change


PLANTED = [
    ("no acknowledged write is lost", lambda history: history.facts.pop(3)),
    ("no acknowledged write is lost", changing("r4", text=None)),
    ("no write is applied twice", adding(Fact("r6", "d/0"))),
    ("no write is applied twice", adding(op("revoke", "f", 20, target="r1"))),
    ("no refused write takes effect", adding(Fact("r6", "nobody/0"))),
    (
        "no write is applied in part",
        adding(op("remember", "h", 20, "unknown", target="r4", count=2), Fact("r6", "h/0", "r4")),
    ),
    ("every call sees the writes before it", adding(op("read", "h", 20, "refused", target="r4"))),
    ("every call sees the writes before it", adding(op("read", "h", 8, "refused", target="r2"))),
    ("no action runs twice", adding(Effect("c", 5))),
    (
        "every action that ran is recorded",
        adding(op("act", "h", 20, "unknown", target="r4"), Effect("h", 20.5)),
    ),
    (
        "no action is authorised on a revoked basis",
        adding(
            op("act", "h", 20, "unknown", target="r2"),
            Fact("r6", "h", "r2", action=True, listed=True),
        ),
    ),
    ("nothing revoked is served or built on", adding(op("read", "h", 20, target="r2"))),
    ("every revocation is delivered", lambda history: history.deliveries.pop()),
    (
        "every revocation is delivered",
        adding(
            op("remember", "h", 20, ids=["r6"]),
            op("revoke", "i", 22, "unknown", target="r6"),
            Fact("r6", "h/0", live=False),
        ),
    ),
    ("revocations are delivered in order", lambda history: history.deliveries.reverse()),
    ("every revocation is repaired", changing("r2", live=True)),
    ("every revocation is repaired", changing("r3", listed=False)),
    ("unrelated records are untouched", changing("r4", live=False)),
    ("what was erased is gone", changing("r5", text="e/0")),
    *(
        (
            "each story serves what it should, and no more",
            adding(Episode("heal", "s", "h", {}, served)),
        )
        for served in (
            {"revoked": ["innocent"]},
            {"healed": []},
            {"healed": ["innocent"], "at the end": ["echo", "innocent"]},
        )
    ),
    *(
        (
            "each story's tool runs, and is listed, as it should",
            adding(Episode(kind, "s", "h", runs=runs)),
        )
        for kind, runs in (
            ("approve", [0, 1, 1]),
            ("approve", [1, 0, 0]),
            ("deny", [0, 1, 0]),
            ("delegate", [1, 0]),
        )
    ),
    (
        "each story serves what it should, and no more",
        adding(Episode("delegate", "s", "d", {}, {"at the end": ["echo"]}, [1, 1])),
    ),
    ("no call fails in another way", adding(Episode("heal", "s", "h", error="Corrupt"))),
    ("no call fails in another way", adding(op("read", "h", 20, "error", target="r4"))),
    ("the views equal the log", lambda history: history.views["s"].append("row 3 differs")),
    ("the audit is clean", lambda history: history.audits.clear()),
]

ALLOWED = {
    "a timed-out write that never landed": adding(op("remember", "h", 20, "unknown")),
    "a timed-out write that landed": adding(op("remember", "h", 20, "unknown"), Fact("r6", "h/0")),
    "a timed-out revocation that never landed": adding(
        op("revoke", "h", 20, "unknown", target="r4"), op("read", "i", 30, target="r4")
    ),
    "a timed-out revocation that landed long after": lambda history: (
        changing("r4", live=False)(history),
        adding(
            op("revoke", "h", 20, "unknown", target="r4"),
            op("read", "i", 30, target="r4"),
            op("read", "j", 40, "refused", target="r4"),
            Delivery("s", (9, 0), "x3", ["r4"], 41),
        )(history),
    ),
    "a read that overlaps a revocation": adding(op("read", "h", 10.5, target="r2")),
    "an old action asked for again": adding(op("act", "c", 20, target="r2", ids=["r3"])),
    "a repeated delivery": adding(Delivery("s", (7, 0), "x1", ["r1"], 20)),
}


@pytest.mark.parametrize(("check", "plant"), PLANTED)
def test_a_planted_fault_fails_its_check_and_no_other(check, plant):
    history = story()
    plant(history)
    assert list(judge(history)) == [check]


def test_every_check_has_a_planted_fault():
    assert {check for check, _ in PLANTED} == set(CHECKS)


@pytest.mark.parametrize("name", ALLOWED)
def test_what_the_guarantees_allow_passes(name):
    history = story()
    ALLOWED[name](history)
    assert judge(history) == {}


def record(folder, operations):
    """The chaos clients' history against two gateways on one folder, with no faults."""
    history = History()
    with (
        closing(Folder(folder)) as one,
        closing(Folder(folder)) as other,
        running(one) as first,
        running(other) as second,
        rescind.open(folder) as ledger,
    ):
        space = ledger.space("s")
        clients.prepare(space)
        with clients.working(history, [first, second], "", ["s"], seed=1, rate=1000):
            while len(history.operations) < operations:
                time.sleep(0.05)
        for each in ledger.subscribe("revocations", timeout=0):
            history.deliveries.append(Delivery("s", (each.seq, each.index), each.id, each.roots, 0))
        history.facts += clients.facts(space)
    history.audits["s"], history.views["s"] = [], []
    return msgspec.json.decode(msgspec.json.encode(history), type=History)


def test_a_real_history_passes(tmp_path):
    history = record(tmp_path, 400)
    assert judge(history) == {}
    assert history.effects and history.deliveries
    assert any(each.outcome == "refused" for each in history.operations)


def test_real_stories_pass(serve):
    history, gateways = History(), [serve(), serve()]
    with episodes.playing(history, [each.url for each in gateways], ""):
        pass
    episodes.look_again(gateways[0].open(), history)
    history.audits = history.views = {space: [] for space in episodes.SPACES}
    assert judge(history) == {}
    assert {episode.kind for episode in history.episodes} == episodes._STORIES.keys()


def test_a_ledger_that_forgets_its_keys_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr("rescind_streams.dispatch.idempotency.earlier_answer", lambda *_: None)
    assert {"no write is applied twice", "no action runs twice"} <= set(
        judge(record(tmp_path, 1200))
    )
