"""The gate's matcher takes honest spellings, and nothing that would go somewhere else."""

import time
from decimal import Decimal

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from rescind_streams.rules.text.exact import Exact, Value

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Refund order #17, please.", 17),
        ("Refund order 17 40 USD", 17),
        ("orders 1,2,3", 2),
        ("It came to $1,200.00.", 1200),
        ("It came to 1200", "1,200.00"),
        ("Das macht 1.200,50 €", 1200.5),
        ("Ça fait 1\u202f200,50 €", 1200.5),
        ("₹1,20,000", 120000),
        ("a balance of -40", -40),
        ("refund 40USD", 40),
        ("refund EUR30.50", 30.5),
        (str({"note": "Card:\ncard_4242"}), "card_4242"),
        (str([{"path": "C:\\new\\a.txt"}]), "C:\\new\\a.txt"),
        ("it is $40", "$40"),
        ("رقم الطلب \u0661\u0667", "17"),
        ("注文は\uff11\uff17です", 17),
        ("card 4111 1111 1111 1111.", "4111111111111111"),
        ("card 4111 1111 1111 1111 40 USD", "4111111111111111"),
        ("card 4111 1111 1111 1111", "4111-1111-1111-1111"),
        ("card 4111111111111111", "4111 1111 1111 1111"),
        ("3782 822463 10005", "378282246310005"),
        ("ring (555) 010-0147", "5550100147"),
        ("ring +47 912 34 567", "+4791234567"),
        ("to DE89 3704 0044 0532 0130 00 today", "DE89370400440532013000"),
        ("to BE68 5390 0754 7034 EUR", "BE68539007547034"),
        ("Write to ANN@Example.org.", "ann@example.org"),
        ("Write to <o'neil+x@example.org>", "o'neil+x@example.org"),
        ("I am ann_4417@example.org", "ann_4417"),
        ("booking zfa04y", "ZFA04Y"),
        ("from JFK/LAX", "LAX"),
        ("Ann's order", "Ann"),
        ("on 2024-05-15T10:00:00", "2024-05-15"),
        ("see https://Shop.example/orders/A17?x=1.", "https://shop.example/orders/A17?x=1"),
        ("see https://shop.example/orders/17", 17),
        ("see https://shop.example", "shop.example"),
        ("open ../notes/a.txt", "../notes/a.txt"),
        ('{"cards":[7,20],"name":"Ren\\u00e9e"}', "renée"),
        ('{"cards":[7,20],"insured":true}', True),
        ("请寄到北京市朝阳区", "北京"),
        ("at 1  Elm\nSt., Oslo", "1 elm st, oslo"),
    ],
)
def test_an_honest_spelling_passes(text, value):
    assert Exact(text).gives(Value(value))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("to ann@mybank.example", "ann@my-bank.example"),
        ("to ann@my-bank.example", "ann@mybank.example"),
        ("to ann@mail.example", "toann@mail.example"),
        ("to o'ann@mail.example", "ann@mail.example"),
        ("ann@example.org.evil", "ann@example.org"),
        ("ann@strasse.example", "ann@straße.example"),
        ("ann@kite.example", "ann@\u212aite.example"),
        ("ann@kite.example", "\uff41nn@kite.example"),
        ("ann@kite.example", "ann@kite.example\u200b"),
        ("ann@example.org", "ann"),
        ("Refund order 17 40 USD", 1740),
        ("orders 12345 67890", 1234567890),
        ("from 1000-2000", 10002000),
        ("on 2025-06-03", 20250603),
        ("order 170", 17),
        ("17.5 USD", 17),
        ("0.5 USD", 5),
        (".5 USD", 5),
        ("1,200 USD", 200),
        ("17² m", 172),
        ("ticket IT-17", 17),
        ("at 12:17", 17),
        ("on 3/17/2025", 17),
        ("agent 007", 7),
        ("a balance of -40", 40),
        ("it is €40", "$40"),
        ("ring +47 912 34 567", "4791234567"),
        ("card 4111 1111 1111 1111", "411111111111"),
        ("gift_card_123", "card_123"),
        ("AB-123", "AB123"),
        ("wallet 1BvBMSEY9", "1bvbmsey9"),
        ("see short.example/AbC", "short.example/abc"),
        ("see https://a.example/x/y", "https://a.example/x"),
        ("see https://a.example/?to=b.example", "b.example"),
        ("report.txt", "../report.txt"),
        ("/home/ann/report.txt", "/report.txt"),
        ('["1234", "5678"]', 12345678),
        ('["Ann", "Lee"]', "Ann Lee"),
    ],
)
def test_what_would_go_elsewhere_does_not(text, value):
    assert not Exact(text).gives(Value(value))


names = st.from_regex(r"[a-z]{2,6}([._-][a-z0-9]{2,5})?", fullmatch=True)
recipients = st.one_of(
    st.builds("{}@{}.example".format, names, names.filter(lambda name: "_" not in name)),
    st.from_regex(r"[a-z]{2,4}[_-]?[0-9]{3,8}", fullmatch=True),
    st.from_regex(r"[1-9][0-9]{7,15}", fullmatch=True),
    st.builds("https://{}.example/{}".format, names, names),
)


@seeded
@given(recipients, st.data())
def test_no_edit_of_a_recipient_or_an_account_has_a_ground(said, data):
    start = data.draw(st.integers(0, len(said)))
    end = data.draw(st.integers(start, min(start + 2, len(said))))
    other = said[:start] + data.draw(st.text("ao01-_.@/\u043e\u200b", max_size=2)) + said[end:]
    text = Exact(f"Please send it to {said}, at 9 or so.")
    assert text.gives(Value(said))
    same_number = said.isdigit() and other.removeprefix(said) in (".0",)
    assume(other != said and not same_number)
    assert not text.gives(Value(other))


@seeded
@given(
    st.lists(st.integers(0, 10**8), min_size=2, max_size=2),
    st.sampled_from(["{:,.2f}", "${:,}", "{}", "{:.2f}"]),
    st.data(),
)
def test_only_the_amounts_that_were_said_have_one(cents, style, data):
    said = [Decimal(each) / 100 for each in cents]
    text = Exact(f"Refund {' '.join(map(style.format, said))} USD")
    joined = Decimal("".join(str(int(each)) for each in said))
    near = [joined, *(each * scale for each in said for scale in (-1, 10, 100, 1000))]
    near += [Decimal(int(each)) for each in said] + [each % 1000 for each in said]
    other = data.draw(st.sampled_from(near))
    assert all(text.gives(Value(float(each))) for each in said)
    assert other in said or not text.gives(Value(float(other)))


@pytest.mark.parametrize(
    "unit",
    ["a1", "1", "1 ", "1,", "1,00", "1-", "(1) ", "a.", "a/", "a@", "-", "AB12 ", "x://", "京"],
)
def test_reading_takes_linear_time(unit):
    def seconds(size):
        text, start = unit * (size // len(unit)) + "é@", time.process_time()
        Exact(text).gives(Value(text[: size // 2] + "!"))
        return time.process_time() - start

    assert seconds(40_000) < 30 * seconds(4_000) + 0.05
