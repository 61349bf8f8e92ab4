"""What each release stored opens whole, answers its retried keys and passes the audit."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

import rescind
from rescind_services.cli import main
from rescind_streams.state.store import Index
from tests.cluster.fixtures import eventually
from tests.release import calls
from tests.release.checkout import RELEASES, release

ARCHIVE_KEY = {"RESCIND_ARCHIVE_KEY": "5e" * 32}


@dataclass
class Stored:
    format: int
    #: It holds the sealed `checkpoints`, an `archive`, a `backup`, and perhaps the `ledger`.
    folder: Path
    #: What `history.py` printed.
    written: dict


def store(format, where, folder, *site, **variables):
    code = release(RELEASES[format])
    written = code.python("-m", "tests.release.history", where, folder, **variables)
    for command in (["export", "archive", "--space", calls.SPACE], ["backup", "backup"]):
        cli = "-m", "rescind_services.cli", *command, *site
        code.python(*cli, cwd=folder, **ARCHIVE_KEY, **variables)
    return Stored(format, folder, json.loads(written))


@pytest.fixture(scope="module", params=RELEASES, ids="format-{}".format)
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    return store(request.param, folder / "ledger", folder, "--ledger", "ledger")


def differences(old, new, at=""):
    """Where `new` says something other than `old`. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        inner = [(f"{at}.{key}", old[key], new.get(key, "nothing")) for key in old]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        inner = [(f"{at}[{n}]", *pair) for n, pair in enumerate(zip(old, new, strict=True))]
    else:
        return [] if old == new else [f"{at} was {old!r}, and is {new!r}"]
    return [found for place, *pair in inner for found in differences(*pair, place)]


def wrong_retries(written, url, token):
    """Send each of the release's commands again, byte for byte. By key, the answers that differ."""
    wrong = {}
    address = f"{url}/v1/spaces/{calls.SPACE}"
    with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {token}"}) as http:
        for retry in written["retries"]:
            response = http.post(retry["name"], json=retry["body"], timeout=60)
            if "error" in retry:
                found = [] if response.is_client_error else [f"{retry['error']} was raised"]
            elif response.is_error:
                found = [response.text]
            else:
                found = differences(retry["reply"], response.json())
            if found:
                wrong[retry["body"]["key"]] = found
    return wrong


def check(stored, served, tmp_path, token=None):
    written, token = stored.written, token or served.token()
    space = served.open(token).space(calls.SPACE)
    # Format 2 stored "off" as its default, and such a space takes today's.
    for each in (written["contents"]["policy"], *(r.get("reply") for r in written["retries"])):
        if isinstance(each, dict):
            each.pop("heal", None)
    assert differences(written["contents"], calls.contents(space)) == []
    assert space.audit(head=written["head"]).violations == []

    assert wrong_retries(written, served.url, token) == {}
    assert calls.keyed(space, run=lambda order: pytest.fail("it ran again")) == written["ids"]
    assert differences(written["contents"]["records"], calls.as_json([*space.records()])) == []

    # Life goes on: old records are revoked, rebuilt from, and erased.
    billing = space.agent("billing")
    (parcel,) = billing.recall("parcel", limit=1)
    late = billing.remember("It will be late", parents=[parcel])
    assert space.revoke(parcel).revoked == [parcel.id, late.id]
    space.session("stuck").rebuild()
    assert not space.session("stuck").tainted
    assert space.erase(owner="ann").erased
    assert "came back" not in str(
        [record.text for record in space.records(owner="ann") if record.owner]
    )
    if stored.format >= 2:
        check_thread(space, shutil.copy(stored.folder / "checkpoints", tmp_path / "thread"))
    assert space.audit(head=written["head"]).violations == []


def check_thread(space, checkpoints):
    """Its sealed checkpoints open, the thread goes on, and an erasure reaches the old ones."""
    assert b"7351" not in checkpoints.read_bytes()
    with calls.graph(space, checkpoints) as agent:
        assert "7351" in str(agent.get_state(calls.THREAD).values)
        messages = agent.invoke({"messages": ["Thanks."]}, calls.THREAD)["messages"]
        assert [m.text for m in messages[::2]] == ["My locker is 7351.", "It is blue.", "Thanks."]
        assert len(space.session("graph").turns()) == len(messages) == 6
        space.erase(owner="eve")
        assert "locker" not in str(
            [state.values for state in agent.get_state_history(calls.THREAD)]
        )


def test_the_history_has_every_command_of_the_release(stored):
    root = release(RELEASES[stored.format]).root
    paths = json.loads((root / "schema/openapi.json").read_text())["paths"]
    posts = [methods["post"] for methods in paths.values() if "post" in methods]
    commands = {post["operationId"] for post in posts if post["tags"] == ["commands"]}
    assert {retry["name"] for retry in stored.written["retries"] if "reply" in retry} == commands


def test_its_folder(stored, serve, tmp_path):
    shutil.copytree(stored.folder / "ledger", tmp_path / "ledger")
    check(stored, serve(), tmp_path)


@pytest.mark.parametrize(("command", "name"), [("import", "archive"), ("restore", "backup")])
def test_its_archive_and_its_back_up(stored, serve, tmp_path, command, name):
    arguments = [command, str(stored.folder / name), "--ledger", str(tmp_path / "ledger")]
    done = CliRunner().invoke(main, arguments, env=ARCHIVE_KEY, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    check(stored, serve(), tmp_path)


@pytest.mark.parametrize("format", RELEASES)
def test_its_cluster_and_the_back_up_of_that(format, new_namespace, serve, tmp_path):
    old = new_namespace(ready=False)
    stored = store(format, "cluster", tmp_path, "--cluster", **old.variables)

    old.cli("cluster", "setup")  # as the runbook says for an upgrade
    with old.connect() as cluster, old.running("process"):
        eventually(
            lambda: cluster.views.checkpoint(calls.SPACE, cluster.partition(calls.SPACE)).head.seq
        )
        check(stored, serve(cluster), tmp_path, stored.written["token"])

    new = new_namespace(ARCHIVE_KEY=ARCHIVE_KEY["RESCIND_ARCHIVE_KEY"])
    new.cli("restore", "--cluster", str(tmp_path / "backup"))
    with new.connect() as cluster:
        check(stored, serve(cluster), tmp_path)


def test_the_vectors_in_its_folder(stored, tmp_path):
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        return calls.embed(texts)

    embed.name = calls.embed.name
    copy = shutil.copytree(stored.folder / "ledger", tmp_path / "ledger")
    with rescind.open(copy, embedder=embed) as ledger:
        assert ledger.space(calls.SPACE).agent("billing").recall("zzz")
    assert "zzz" in embedded and "The parcel left on Monday" not in embedded


def damage(folder, copy, statement):
    """Opening it first folds its tables again from the log, which would undo the damage."""
    shutil.copytree(folder / "ledger", copy)
    with rescind.open(copy) as ledger:
        ledger.space(calls.SPACE).pending()
    with closing(sqlite3.connect(copy / f"{calls.SPACE}.rescind")) as sql, sql:
        assert sql.execute(statement).rowcount


def test_a_planted_loss_of_content_is_found(stored, serve, tmp_path):
    damage(stored.folder, tmp_path / "ledger", f"DELETE FROM links WHERE kind = {Index.CHILDREN}")
    with pytest.raises(AssertionError):
        check(stored, serve(), tmp_path)


def test_a_planted_loss_of_keys_is_found(stored, serve, tmp_path):
    damage(stored.folder, tmp_path / "ledger", "DELETE FROM named_rows WHERE name LIKE 'answer/%'")
    served = serve()
    assert {"seen", "turns", "yes"} <= wrong_retries(
        stored.written, served.url, served.token()
    ).keys()
