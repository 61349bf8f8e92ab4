"""Every name, argument, flag, route and field of the release is still there, and means the same."""

import inspect
import json
from copy import deepcopy

import click
import pytest

import rescind
from rescind_services.cli import main
from rescind_services.gateway import openapi
from tests.release import exceptions, surface
from tests.release.checkout import release


@pytest.fixture(scope="module")
def released():
    return json.loads(release().python("-m", "tests.release.surface"))


def test_nothing_public_has_changed(released):
    found = surface.breaks(released["python"], surface.python(released["names"]))
    found |= surface.breaks(released["cli"], surface.command_line())
    found |= surface.breaks(released["http"], surface.http())
    unexpected = [f"{at} {how}" for at, how in found.items() if at not in exceptions.SURFACE]
    assert not unexpected, "\n".join(unexpected)
    assert found.keys() == exceptions.SURFACE.keys()


def test_what_was_exported_still_is(released):
    exported = [name for name in released["names"] if name.rpartition(".")[0] in surface.EXPORTING]
    assert set(exported) - set(surface.public_names()) == set()


@pytest.mark.parametrize(
    ("method", "place"),
    [
        (None, "lineage"),
        (lambda self, ref, direction="up", *, depth=None, limit=None: 0, "lineage(record)"),
        (lambda self, record, direction="down", *, depth=None, limit=None: 0, "lineage(direction)"),
        (lambda self, record, depth=None, direction="up", limit=None: 0, "lineage(direction)"),
        (lambda self, record, *, direction="up", depth=None, limit=None: 0, "lineage(direction)"),
        (lambda self, record, /, direction="up", *, depth=None, limit=None: 0, "lineage(record)"),
        (lambda self, record, direction="up", *, depth, limit=None: 0, "lineage(depth)"),
        (lambda self, record, direction="up", *, depth=None, limit=None, by: 0, "lineage(by)"),
    ],
    ids=["gone", "renamed", "default", "order", "by name", "by position", "needed", "new"],
)
def test_a_planted_change_of_a_method_is_found(released, monkeypatch, method, place):
    owner = next(base for base in inspect.getmro(rescind.Space) if "lineage" in vars(base))
    if method:
        monkeypatch.setattr(owner, "lineage", method)
    else:
        monkeypatch.delattr(owner, "lineage")
    found = surface.breaks(released["python"], surface.python(["rescind.Space"]))
    assert f"rescind.Space.{place}" in found


def test_a_planted_loss_of_a_name_or_a_keyword_is_found(released, monkeypatch):
    monkeypatch.delattr("rescind_schema.errors.InDoubt")
    details = inspect.signature(rescind.Agent.remember).parameters["details"].annotation
    monkeypatch.delitem(details.__args__[0].__annotations__, "readers")
    found = surface.breaks(released["python"], surface.python(released["names"]))
    assert {"rescind_schema.errors.InDoubt", "rescind.Agent.remember(readers)"} <= found.keys()


@pytest.mark.parametrize(
    ("flag", "change"),
    [
        ("--agent", {"opts": ["--writer"]}),
        ("--agent", {"default": "model"}),
        ("--owner", {"required": True}),
        ("--format", {"type": click.Choice(["archive"])}),
        ("--ledger", {"envvar": None}),
        ("--read-tools", {"multiple": False}),
    ],
)
def test_a_planted_change_of_a_flag_is_found(released, monkeypatch, flag, change):
    command = main.get_command(click.Context(main), "import")
    option = next(each for each in command.params if flag in each.opts)
    for name, value in change.items():
        monkeypatch.setattr(option, name, value)
    assert f"rescind import {flag}" in surface.breaks(released["cli"], surface.command_line())


def test_planted_changes_of_routes_and_fields_are_found(released):
    document = deepcopy(openapi.document())
    schemas = document["components"]["schemas"]
    del document["paths"]["/v1/spaces/{space}/sweep"]
    del schemas["Memory"]["properties"]["metadata"]
    schemas["Memory"]["required"].append("owner")
    schemas["Kind"]["enum"].remove("lesson")
    schemas["Remember"]["properties"]["partial"]["type"] = "string"
    schemas["Remember"]["properties"]["memories"]["maxItems"] = 10
    schemas["Record"]["properties"]["authority"]["type"] = "string"
    schemas["Record"]["required"].remove("agent")

    found = surface.breaks(released["http"], surface.http(document))
    remember = "POST /v1/spaces/{space}/remember"
    sent = "memories[].metadata", "memories[].owner", "memories[].kind", "partial", "memories"
    assert found.keys() >= {
        "POST /v1/spaces/{space}/sweep",
        *(f"{remember} takes application/json.{field}" for field in sent),
        *(f"{remember} 200 application/json[].{field}" for field in ("authority", "agent")),
    }
