"""Damaged input gets one of the ledger's own errors, or a failed audit, and never a traceback."""

import json
import random
from contextlib import suppress
from pathlib import Path

import msgpack
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import rescind
from rescind_schema.stored import codec
from rescind_services.cli import main
from rescind_streams.audit import Auditor
from tests.chats import asks, call, model, result, user
from tests.verification.in_memory import InMemory

SAMPLES = Path(__file__).parents[1] / "integrations" / "samples"
ODD_VALUES = [
    *(None, True, 0, -1, 1, 7, 2**63 - 1, 1e308, "", "x", "\0", "{}", "9999-12-31T23:59:59-23:59"),
    *([], [None], [[]], ["a", 1], {}, {"": None}, {"role": "tool"}, {"type": "text"}),
]


def mangle_bytes(data, rng):
    start = rng.randrange(len(data))
    stop = rng.choice([start, start + 1, start + rng.randrange(20), len(data)])
    return (
        data[:start]
        + rng.choice([rng.randbytes(rng.randrange(4)), b"\xdd\xff\xff\xff\xff"])
        + data[stop:]
    )


def mangle_tree(tree, rng, odd=ODD_VALUES):
    """One value somewhere is swapped for an odd one, or left out."""
    if not (isinstance(tree, list | dict) and tree) or rng.random() < 0.08:
        return rng.choice(odd)
    changed = tree.copy()
    place = rng.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if rng.random() < 0.08:
        del changed[place]
    else:
        changed[place] = mangle_tree(tree[place], rng, odd)
    return changed


@pytest.fixture(scope="module")
def worked():
    return InMemory().worked(seed=1, steps=80)


def test_entries_come_back_bit_for_bit(worked):
    assert [codec.encode(codec.decode_entry(data)) for data in worked.entries] == worked.entries


@settings(
    max_examples=300,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.binary(max_size=64))
def test_arbitrary_bytes_are_not_an_entry(data):
    with pytest.raises(rescind.Corrupt):
        codec.decode_entry(data)


def test_a_damaged_entry_is_corrupt_or_another_entry(worked):
    rng, refused = random.Random(0), 0
    for _ in range(20_000):
        data = rng.choice(worked.entries)
        try:
            codec.decode_entry(mangle_bytes(data, rng))
        except rescind.Corrupt:
            refused += 1
    assert refused > 10_000
    with pytest.raises(rescind.Corrupt):
        codec.decode_entry(b"\x99\x01\xa1s\x01\xc4\x00" + b"\x91" * 1_000_000)


def test_the_audit_survives_a_forged_log_that_is_chained_and_makes_no_sense(worked):
    rng, failed = random.Random(0), 0
    entries = [codec.decode_entry(data) for data in worked.entries]
    for _ in range(400):
        place = rng.randrange(len(entries))
        tree = msgpack.unpackb(worked.entries[place])
        tree[7] = mangle_tree(tree[7], rng, [*range(60), True, False, None, [], [3], [10**6]])
        with suppress(rescind.Corrupt):
            forged = codec.decode_entry(msgpack.packb(tree))
            auditor = Auditor(
                "s", lambda rows: {r: k for r, k in worked.held_keys.items() if r in rows}
            )
            auditor.read(chained([*entries[:place], forged, *entries[place + 1 :]]))
            failed += not auditor.finish().ok
    assert failed > 10


def chained(entries):
    head = codec.Head()
    for entry in entries:
        yield (data := codec.encode(replace(entry, previous=head.hash)))
        head = codec.head_after(entry, data)


BLOCKS = [
    {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "pay", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "ok"}]},
]
TALK = [user("hi"), asks(call("look", n=1)), result("seen"), model("bye"), *BLOCKS]
ITEM = {"namespace": ["users", "ann"], "key": "k", "value": {"likes": "tea"}}
FILES = {
    "transcripts": lambda: [{"id": "one", "messages": TALK}],
    "mem0": lambda: json.loads((SAMPLES / "mem0.json").read_text(encoding="utf-8")),
    "langgraph": lambda: [ITEM | {"created_at": "2026-01-01T00:00:00+00:00"}, ITEM | {"key": "l"}],
}


@pytest.mark.parametrize("format_name", FILES)
def test_an_importer_takes_a_damaged_file_whole_or_not_at_all(format_name, tmp_path, monkeypatch):
    rng, sound, file, codes = random.Random(0), FILES[format_name](), tmp_path / "in.json", set()
    for trial in range(150):
        data = json.dumps(mangle_tree(sound, rng, [*ODD_VALUES, "\ud800", 10**30, float("nan")]))
        file.write_bytes(mangle_bytes(data.encode(), rng) if trial % 5 == 0 else data.encode())
        ledger = InMemory()
        monkeypatch.setattr(rescind, "open", lambda *_, to=ledger, **__: rescind.Ledger(to))
        named = ["--format", format_name] if trial % 2 else []
        arguments = ["import", str(file), "--ledger", str(tmp_path), "--space", "s", *named]
        done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert done.exit_code in (0, 2), data
        assert ledger.space.audit().ok if done.exit_code == 0 else not [*ledger.space.records()], (
            data
        )
        codes.add(done.exit_code)
    assert codes == {0, 2}
