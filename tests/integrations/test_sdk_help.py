"""An editor's tooltip is enough to use the SDK: all of it is described, typed and exported."""

import ast
import dis
import inspect
import pkgutil
import re
import typing
from functools import cache
from importlib import import_module
from itertools import pairwise

import pytest

import rescind
from rescind.aio._handles import Beginning

#: No user calls a constructor that takes one of these: a handle's, an error's or a level's.
NOT_FOR_USERS = {"channel", "backend", "handle", "message", "_"}
#: It is only ever awaited or entered, and then gives a `Transaction`.
NEVER_NAMED = {Beginning}


def public_modules():
    names = [f"rescind.{found.name}" for found in pkgutil.iter_modules(rescind.__path__)]
    return [rescind, *(each for each in map(import_module, names) if hasattr(each, "__all__"))]


def is_ours(value):
    return getattr(value, "__module__", "").startswith("rescind")


def arguments_in(documented):
    """The names that have some words under its docstring's `Args:`."""
    section = re.search(r"(?m)^Args:\n((?: .*\n?)+)", inspect.cleandoc(documented.__doc__ or ""))
    return set(re.findall(r"(?m)^ {4}\**(\w+): \S", section[1] if section else ""))


def fields_in(cls):
    """The fields that a string follows. Pyright shows that, and not a line under `Attributes:`."""
    return {
        ast.unparse(field.target if isinstance(field, ast.AnnAssign) else field.targets[0])
        for field, following in pairwise(source_of(cls).body)
        if isinstance(field, ast.AnnAssign | ast.Assign) and isinstance(following, ast.Expr)
    }


@cache
def source_of(cls):
    return ast.parse(inspect.getsource(cls)).body[0]


def classes_in(hint):
    if inspect.isclass(hint) and is_ours(hint):
        yield hint
    inner = hint if isinstance(hint, list) else (typing.get_origin(hint), *typing.get_args(hint))
    for each in filter(None, inner):
        yield from classes_in(each)


def unexported(place, hints, exported):
    used = {cls for name, hint in hints.items() if name[0] != "_" for cls in classes_in(hint)}
    return [f"{place}: {cls.__name__} is not exported" for cls in used - exported]


def faults_of_function(place, function, described, exported):
    for each in inspect.signature(function).parameters.values():
        if each.name not in {"self", *described}:
            yield f"{place}({each.name}) has no description"
        if each.kind is each.VAR_KEYWORD and typing.get_origin(each.annotation) != typing.Unpack:
            yield f"{place}(**{each.name}) is untyped"
    hints = typing.get_type_hints(function, localns={"Session": rescind.Session})
    yield from unexported(place, hints, exported)


def own_classes(cls):
    """A class and those of ours that it extends. A `TypedDict` shows them only by its keys."""
    if not typing.is_typeddict(cls):
        return list(filter(is_ours, cls.__mro__))
    others = filter(typing.is_typeddict, vars(inspect.getmodule(cls)).values())
    return [each for each in others if each.__annotations__.keys() <= cls.__annotations__.keys()]


def fields_of(cls):
    """Those that it declares, and those that its constructor sets."""
    yield from inspect.get_annotations(cls)
    yield from getattr(cls, "__members__", ())
    if inspect.isfunction(init := vars(cls).get("__init__")):
        yield from (op.argval for op in dis.get_instructions(init) if op.opname == "STORE_ATTR")


def faults_of_class(place, cls, exported):
    ours = own_classes(cls)
    members = {name: value for base in reversed(ours) for name, value in vars(base).items()}
    # A framework describes the fields and the arguments that its base class declares.
    theirs = [base for base in cls.__mro__ if not is_ours(base)]
    declared = {name for base in theirs for name in (*vars(base), *inspect.get_annotations(base))}

    fields = {name for base in ours for name in fields_of(base) if name[0] != "_"} - declared
    for name in fields.difference(*map(fields_in, ours)):
        yield f"{place}.{name} has no description"
    for base in ours:
        yield from unexported(place, inspect.get_annotations(base, eval_str=True), exported)

    init = members.get("__init__")
    if is_ours(init) and NOT_FOR_USERS.isdisjoint(inspect.signature(init).parameters):
        described = arguments_in(cls) | fields
        yield from faults_of_function(place, init, described, exported)

    for name, member in members.items():
        function = getattr(member, "fget", getattr(member, "__func__", member))
        if inspect.isfunction(function) and (name == "__call__" or name[0] != "_"):
            if not member.__doc__:
                yield f"{place}.{name} has no description"
            if name not in declared:
                described = arguments_in(member)
                yield from faults_of_function(f"{place}.{name}", function, described, exported)


def faults():
    modules = {m: [(name, getattr(m, name)) for name in m.__all__] for m in public_modules()}
    for module, names in modules.items():
        visible = (*names, *modules[rescind])
        exported = {value for _, value in visible if inspect.isclass(value)} | NEVER_NAMED
        for name, value in names:
            place = f"{module.__name__}.{name}"
            if not is_ours(value):  # It is an alias, such as `Ref`.
                continue
            # A dataclass without a docstring is given its signature as one.
            if not value.__doc__ or value.__doc__.startswith(f"{name}("):
                yield f"{place} has no description"
            if inspect.isfunction(value):
                yield from faults_of_function(place, value, arguments_in(value), exported)
            else:
                yield from faults_of_class(place, value, exported)


def test_all_that_is_public_is_described_typed_and_exported():
    found = sorted(faults())
    assert not found, "\n".join(found)


def test_the_awaitable_sdk_shows_the_same_help():
    for name in rescind.aio.__all__:
        blocking, awaitable = getattr(rescind, name), getattr(rescind.aio, name)
        pairs = [(blocking, awaitable)]
        pairs += [
            (getattr(blocking, n), getattr(awaitable, n)) for n in dir(blocking) if n[0] != "_"
        ]
        for one, other in pairs:
            assert inspect.getdoc(one) in inspect.getdoc(other), other


def untyped(self, **options):
    """Search.

    Args:
        **options: Anything.
    """


def reworded(documented, old):
    assert old in documented.__doc__
    return documented, "__doc__", documented.__doc__.replace(old, "")


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ((rescind.Edge, "__doc__", None), "rescind.Edge has no description"),
        ((rescind.Space.grants, "__doc__", None), "rescind.Space.grants has no description"),
        (reworded(rescind.Agent.act, "wait:"), "rescind.Session.act(wait) has no description"),
        (
            (rescind.Receipt, "__annotations__", {"spared": list}),
            "rescind.Receipt.spared has no description",
        ),
        ((rescind.Attempt.fresh, "__doc__", None), "rescind.Attempt.fresh has no description"),
        (
            reworded(rescind.guard.Guard, "method:"),
            "rescind.guard.Guard(method) has no description",
        ),
        ((rescind.Space, "search", untyped), "rescind.Space.search(**options) is untyped"),
        (
            (rescind, "__all__", sorted({*rescind.__all__} - {"Receipt"})),
            "rescind.Space.erase: Receipt is not exported",
        ),
    ],
    ids=["class", "method", "parameter", "field", "property", "constructor", "options", "export"],
)
def test_a_planted_omission_is_found(monkeypatch, change, fault):
    monkeypatch.setattr(*change)
    assert fault in faults()
