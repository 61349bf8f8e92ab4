"""Nothing public is missing from the references."""

import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import rescind
from rescind_schema.rows import Policy
from tests.integrations.cli_page import PAGE, commands, own_options

SDK = (PAGE.parent / "sdk.md").read_text()
SECTIONS_OF = {
    rescind.Ledger: ["Ledger"],
    rescind.Space: ["Reading", "Space"],
    rescind.Agent: ["Reading", "Writing", "Acting", "Agent"],
    rescind.Session: ["Reading", "Writing", "Acting", "Session"],
    rescind.Transaction: ["Reading", "Writing", "Transaction"],
}


def sections(page):
    return dict(part.split("\n", 1) for part in page.split("\n## ")[1:])


def written(name, member):
    """How the page starts to spell a member: with its named parameters, in order."""
    if not callable(member):
        return f"`{name}`"
    parameters = inspect.signature(member).parameters.values()
    named = [p.name for p in parameters if p.name != "self" and p.kind is not p.VAR_KEYWORD]
    return f"`{name}({', '.join(named)})`"


def missing_methods(page):
    parts = sections(re.sub(r"(, )?\*\*\w+\)", ")", page))
    return {
        written(name, member)
        for handle, headings in SECTIONS_OF.items()
        for name, member in inspect.getmembers(handle)
        if not name.startswith("_")
        and not any(written(name, member) in parts[heading] for heading in headings)
    }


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


def test_every_method_and_parameter_is_in_the_sdk_reference():
    assert missing_methods(SDK) == set()
    assert written("rescind.open", rescind.open) in SDK


def test_every_exported_name_and_field_is_in_the_sdk_reference():
    modules = [import_module(f"rescind.{m.name}") for m in pkgutil.iter_modules(rescind.__path__)]
    exported = {name for module in (rescind, *modules) for name in getattr(module, "__all__", ())}
    names = (exported - {"open", *sections(SDK)}) | set(rescind.Record.__struct_fields__)
    assert {name for name in names if f"`{name}`" not in SDK} == set()


def test_every_threshold_is_in_the_rules():
    table = sections((PAGE.parent / "protocol.md").read_text())["Policy"]
    assert [name for name in Policy.__struct_fields__ if f"`{name}`" not in table] == []


def test_every_command_and_flag_is_in_the_command_reference():
    assert missing_flags(PAGE.read_text()) == [], "run: python -m tests.integrations.cli_page"


@pytest.mark.parametrize(
    ("check", "page", "cut", "reported"),
    [
        (missing_methods, SDK, "before_rebuild", "`turns(limit, before_rebuild)`"),
        (missing_flags, PAGE.read_text(), "--dry-run", "rescind revoke --dry-run"),
        (missing_flags, PAGE.read_text(), "`rescind settle", "rescind settle"),
    ],
    ids=["parameter", "flag", "command"],
)
def test_an_omission_is_caught(check, page, cut, reported):
    assert reported in check(page.replace(cut, ""))
