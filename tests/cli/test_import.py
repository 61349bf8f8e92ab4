import gzip
import json
import os
import zipfile

import pytest

from tests.chats import asks, call, model, result, user

TAU_OPTIONS = ["--read-tools", "get_*,search_*,list_*,calculate,think", "--failed-prefix", "Error"]
FIRST = {"id": "first", "messages": [user("Où est ma commande? 注文\u2028"), model("Ici")]}
SECOND = {"id": 2, "messages": [user("Book it"), asks(call("book")), result("booked")]}
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in (FIRST, SECOND))


@pytest.fixture
def file(tmp_path):
    def write(content, name="chats.jsonl"):
        content = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def transcripts(space):
    return {info.name: space.session(info.name).messages() for info in space.sessions()}


def test_tau_bench_imports_and_one_revocation_lists_one_booking(cli, space, data):
    path = data("tau-bench/airline.jsonl")
    runs = {run["id"]: run["messages"] for run in map(json.loads, path.read_text().splitlines())}
    added = cli("import", path, *TAU_OPTIONS, "--json")
    assert added == {"sessions": 100, "turns": 2526, "actions": 577}
    assert transcripts(space) == runs
    assert not space.pending()

    turns = cli("show", "task0-trial0", "--json")["turns"]
    first_result = next(turn for turn in turns if turn["message"]["role"] == "tool")
    repair = cli("revoke", first_result["id"], "--json")
    (booking,) = map(space.get, repair["irreversible"])
    assert (booking.tool, json.loads(booking.result)["reservation_id"]) == (
        "book_reservation",
        "HATHAT",
    )
    assert repair["sessions"] == ["task0-trial0"]
    assert "Nothing new" in cli("import", path, *TAU_OPTIONS)


@pytest.mark.parametrize(
    "content",
    [
        LINES,
        LINES.rstrip(),
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.encode("utf-16-be"),
        LINES.replace("\n", "\r\n").encode("utf-16-le"),
        LINES.replace("\n", "\r\n"),
        "\n" + LINES.replace("\n", "\n \n\n"),
        LINES.replace("\n", "\n\ufeff"),
        [FIRST, SECOND],
        {"conversations": [FIRST, SECOND, FIRST]},
    ],
    ids=range(11),
)
def test_how_a_file_was_saved_changes_nothing(cli, space, file, content):
    cli("import", file(content))
    assert transcripts(space) == {"first": FIRST["messages"], "2": SECOND["messages"]}


@pytest.mark.parametrize(
    "content",
    [
        FIRST["messages"],
        {"messages": FIRST["messages"]},
        "\n".join(map(json.dumps, FIRST["messages"])),
    ],
)
def test_a_conversation_without_an_id_is_named_after_its_file(cli, space, file, content):
    cli("import", file(content, "monday.json"))
    assert transcripts(space) == {"monday": FIRST["messages"]}


def test_anthropic_blocks_become_actions(cli, space, file):
    uses = [{"type": "tool_use", "id": n, "name": "book", "input": {"seat": n}} for n in "ab"]
    results = [
        {"type": "tool_result", "tool_use_id": "b", "content": "taken", "is_error": True},
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "ok"}]},
    ]
    said = [
        user("Book"),
        {"role": "assistant", "content": uses},
        {"role": "user", "content": results},
    ]
    cli("import", file({"id": "c", "system": "Be brief", "messages": said}))
    assert transcripts(space) == {"c": [{"role": "system", "content": "Be brief"}, *said]}
    outcomes = {a.arguments["seat"]: (a.outcome, a.gated) for a in space.records(kind="action")}
    assert outcomes == {"a": ("done", False), "b": ("failed", False)}


def test_a_result_answers_the_nearest_unanswered_call(cli, space, file):
    said = [asks(call("book", n=1)), asks(call("book", n=2)), result("second"), result("first")]
    cli("import", file(said))
    results = {action.arguments["n"]: action.result for action in space.records(kind="action")}
    assert results == {1: "first", 2: "second"}


def test_a_call_without_a_result_is_in_doubt_until_the_file_grows(cli, space, file):
    cli("import", file(SECOND["messages"][:2]))
    assert len(space.pending().in_doubt) == 1
    assert cli("import", file(SECOND["messages"]), "--json") == {
        "sessions": 0,
        "turns": 1,
        "actions": 0,
    }
    assert not space.pending()


def test_importing_again_brings_back_nothing_that_was_erased(cli, space, file):
    cli("import", file(LINES))
    space.erase(containing="commande")
    space.session("first").rebuild(None)
    assert "Nothing new" in cli("import", file(LINES))
    assert transcripts(space)["first"] == []


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        ('{"id": "x", "messages": [\n' + LINES, "not valid JSON"),
        ('{"id": "x", "messages": []\n' + LINES, "not valid JSON"),
        ('{"id": "x", "messages": [{"role": "us', "not valid JSON"),
        ("oops\n", "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ('{"id": "x"}', "expected a conversation"),
        ('{"id": [], "messages": []}', "'id' must be"),
        ('{"messages": [{"content": "hi"}]}', "message 1: a message needs a 'role'"),
        ('{"messages": [{"role": "User"}]}', "the role 'User' is none of"),
        ('{"messages": [{"role": "assistant", "tool_calls": [{"id": "1"}]}]}', "has no name"),
        ('{"messages": [{"role": "user", "content": NaN}]}', "JSON cannot express"),
        (json.dumps({"messages": [asks(call("write", text="x " * 2**20))]}), "a record may hold"),
        ('{"id": "first", "messages": [{"role": "user"}]}', "also named 'first'"),
        ('{"id": "taken", "messages": [{"role": "user"}]}', "differs at message 1"),
        (b'{"id": "caf\xe9"}', "not UTF-8"),
    ],
    ids=range(15),
)
def test_a_broken_line_is_named_and_nothing_is_imported(cli, space, file, bad, complaint):
    space.agent("assistant").session("taken").add(user("mine"))
    broken = file(f"{LINES}\n".encode() + (bad if isinstance(bad, bytes) else bad.encode()))
    said = cli("import", file([user("fine")], "good.json"), broken, code=2)
    assert "chats.jsonl:4" in said
    assert complaint in said
    assert list(transcripts(space)) == ["taken"]


def test_a_fault_deep_in_an_indented_file_is_named_by_its_own_line(cli, file):
    lines = json.dumps([FIRST], indent=2).splitlines()
    lines[6] = lines[6].replace(":", "", 1)
    assert "chats.jsonl:7:" in cli("import", file("\n".join(lines)), code=2)


def test_a_missing_or_empty_file_is_named(cli, file, tmp_path):
    assert "nowhere.json: no such file" in cli("import", tmp_path / "nowhere.json", code=2)
    assert "is empty" in cli("import", file("\n"), code=2)


def test_a_packed_export_is_named_as_that(cli, file, tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as packed:
        packed.writestr("conversations.json", LINES)
    assert "a zip file; unpack it" in cli("import", tmp_path / "export.zip", code=2)
    assert "a gzip file; unpack it" in cli("import", file(gzip.compress(LINES.encode())), code=2)


def test_a_pipe_is_imported_once_its_format_is_named(cli, space):
    reading, writing = os.pipe()
    os.write(writing, LINES.encode())
    os.close(writing)
    assert "name its --format" in cli("import", f"/dev/fd/{reading}", code=2)
    cli("import", f"/dev/fd/{reading}", "--format", "transcripts")
    os.close(reading)
    assert transcripts(space) == {"first": FIRST["messages"], "2": SECOND["messages"]}


def test_a_store_item_that_lacks_a_field_is_reported_as_an_item(cli, file):
    item = {"namespace": ["users"], "value": {}}
    assert "'key' must be a string" in cli("import", file([item]), code=2)


@pytest.mark.parametrize(("name", "code"), [("book", "2"), ("travel.book", 2)])
def test_a_tools_span_settles_the_call_that_has_its_id(cli, space, file, name, code):
    def span(number, said, **more):
        said = [{"key": f"gen_ai.{key}", "value": {"stringValue": v}} for key, v in said.items()]
        return {"traceId": "ab", "spanId": number, "attributes": said, **more}

    asked = [{"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "book"}]}]
    ran = {"operation.name": "execute_tool", "tool.name": name, "tool.call.id": "c"}
    spans = [
        span("1", {"output.messages": json.dumps(asked)}),
        span("2", ran, status={"code": code}),
    ]
    cli("import", file({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}))
    assert [(a.tool, a.outcome) for a in space.records(kind="action")] == [("book", "failed")]
