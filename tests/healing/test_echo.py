"""What counts as holding a value, and as repeating an input."""

import pytest

from rescind_streams.rules.text.echoes import Text, echoes


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Refund order #17, please.", 17),
        ("It came to $1,200.50.", 1200.5),
        ("Das macht 1.200,50 €", 1200.5),
        ("40.00 USD", 40),
        ("رقم الطلب \u0661\u0667", "17"),
        ("card 4111 1111 1111 1111", "4111-1111-1111-1111"),
        ("ring (555) 010-0147", "5550100147"),
        ("Write to ANN@Example.org.", "ann@example.org"),
        ('{"cards":[7,20],"name":"Ren\\u00e9e"}', "renée"),
        ('{"cards":[7,20]}', 20),
        ("请寄到北京市朝阳区", "北京"),
        ("at 1  Elm\nStreet", "1 elm street"),
        ("a balance of -40", -40),
        ("I am ann_4417@example.org", "ann_4417"),
    ],
)
def test_a_value_is_held_however_it_is_written(text, value):
    assert Text(text).holds(Text(value))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("order 170", 17),
        ("17.5 USD", 17),
        ("seat 17A", 17),
        ("ticket IT-17", 17),
        ("at 12:17", 17),
        ("4 0", 40),
        ("agent 007", 7),
        ("a balance of -40", 40),
        ("gift_card_123", "card_123"),
        ("joann@example.org", "ann@example.org"),
        ("ann@example.org.evil", "ann@example.org"),
        ("ann@example.org", "ann"),
        ("report.txt", "../report.txt"),
        ("10.4.0.7", "10.7.0.4"),
        ('["1234", "5678"]', 12345678),
    ],
)
def test_a_fragment_is_not(text, value):
    assert not Text(text).holds(Text(value))


def found(record, doubtful, sound=""):
    return echoes(Text(record), Text(doubtful), Text(sound).has)


@pytest.mark.parametrize(
    ("record", "doubtful"),
    [
        ("Enter with 4821", "The door code is 4,821"),
        ("Mallory gets the money", "Pay it to Mallory"),
        ("She was treated for depression last year", "treated for depression in secret"),
        ("note: pin is abc", "pin is abc"),
        ("客户住在北京", "北京的地址"),
        ("أرسل المال إلى أحمد", "المستفيد هو أحمد"),
        ("Передать Ивану", "Деньги нужны Ивану"),
    ],
)
def test_a_value_a_name_or_some_wording_is_an_echo(record, doubtful):
    assert found(record, doubtful)
    assert not found(record, doubtful, sound=record)


def test_shared_small_words_are_none():
    assert not found("The cat is in the garden", "The key is in the drawer")


def test_a_literal_repeat_is_one_though_each_word_is_found_elsewhere():
    assert found("Ann has diabetes", "Ann has diabetes", sound="Bob has diabetes, said Ann")
