"""Nothing public is missing from the references."""

import re

import pytest

from rescind_schema.rows import Policy
from tests.integrations.cli_page import PAGE, commands, own_options


def sections(page):
    return dict(part.split("\n", 1) for part in page.split("\n## ")[1:])


def missing_flags(page):
    parts = sections(page)
    missing = []
    for name, command in commands():
        text = next((t for h, t in parts.items() if re.match(rf"`{name}[ `]", h)), None)
        flags = [flag for option in own_options(command) for flag in option.opts]
        if text is None:
            missing.append(name)
        else:
            missing += [f"{name} {f}" for f in flags if not re.search(rf"{f}[ ,`]", text)]
    return missing


def test_every_threshold_is_in_the_rules():
    table = sections((PAGE.parent / "protocol.md").read_text())["Policy"]
    assert [name for name in Policy.__struct_fields__ if f"`{name}`" not in table] == []


def test_every_command_and_flag_is_in_the_command_reference():
    assert missing_flags(PAGE.read_text()) == [], "run: python -m tests.integrations.cli_page"


@pytest.mark.parametrize(
    ("check", "page", "cut", "reported"),
    [
        (missing_flags, PAGE.read_text(), "--dry-run", "rescind revoke --dry-run"),
        (missing_flags, PAGE.read_text(), "`rescind settle", "rescind settle"),
    ],
    ids=["flag", "command"],
)
def test_an_omission_is_caught(check, page, cut, reported):
    assert reported in check(page.replace(cut, ""))
