"""What the release's own code stored opens whole, answers its retried keys and passes the audit."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import httpx
import pytest
from click.testing import CliRunner

import rescind
from rescind_services.cli import main
from rescind_streams.state.store import Index
from tests.release import exceptions, history
from tests.release.checkout import release

ARCHIVE_KEY = {"RESCIND_ARCHIVE_KEY": "5e" * 32}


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
    address = f"{url}/v1/spaces/{history.SPACE}"
    with httpx.Client(base_url=address, headers={"Authorization": f"Bearer {token}"}) as http:
        for retry in written["retries"]:
            response = http.post(retry["name"], json=retry["body"], timeout=60)
            if "error" in retry:
                found = [] if response.is_client_error else [f"{retry['error']} was raised"]
            else:
                found = differences(retry["reply"], response.json())
            if found:
                wrong[retry["body"]["key"]] = found
    return wrong


def check(written, served, token=None):
    token = token or served.token()
    space = served.open(token).space(history.SPACE)
    assert differences(written["contents"], history.contents(space)) == []
    assert space.audit(head=written["head"]).violations == []

    wrong = wrong_retries(written, served.url, token)
    assert {key: wrong[key] for key in wrong.keys() - exceptions.RETRIES.keys()} == {}
    assert wrong.keys() == exceptions.RETRIES.keys()
    assert history.keyed(space, run=lambda order: pytest.fail("it ran again")) == written["ids"]
    assert differences(written["contents"]["records"], history.as_json([*space.records()])) == []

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
    assert space.audit(head=written["head"]).violations == []


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A folder that holds the release's `ledger`, an `archive` and a `backup` of it."""
    folder = tmp_path_factory.mktemp("stored")
    written = release().python("-m", "tests.release.history", folder / "ledger")
    for command in (["export", "archive", "--space", history.SPACE], ["backup", "backup"]):
        cli = "-m", "rescind_services.cli", *command, "--ledger", "ledger"
        release().python(*cli, cwd=folder, **ARCHIVE_KEY)
    return folder, json.loads(written)


def test_the_history_has_every_command_of_the_release(stored):
    paths = json.loads((release().root / "schema/openapi.json").read_text())["paths"]
    posts = [methods["post"] for methods in paths.values() if "post" in methods]
    commands = {post["operationId"] for post in posts if post["tags"] == ["commands"]}
    assert {retry["name"] for retry in stored[1]["retries"] if "reply" in retry} == commands


def test_its_folder(stored, serve, tmp_path):
    folder, written = stored
    shutil.copytree(folder / "ledger", tmp_path / "ledger")
    check(written, serve())


def test_the_vectors_in_its_folder(stored, tmp_path):
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        return history.embed(texts)

    embed.name = history.embed.name
    copy = shutil.copytree(stored[0] / "ledger", tmp_path / "ledger")
    with rescind.open(copy, embedder=embed) as ledger:
        assert ledger.space(history.SPACE).agent("billing").recall("zzz")
    assert "zzz" in embedded and "The parcel left on Monday" not in embedded


@pytest.mark.parametrize(("command", "name"), [("import", "archive"), ("restore", "backup")])
def test_its_archive_and_its_back_up(stored, serve, tmp_path, command, name):
    folder, written = stored
    arguments = [command, str(folder / name), "--ledger", str(tmp_path / "ledger")]
    done = CliRunner().invoke(main, arguments, env=ARCHIVE_KEY, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    check(written, serve())


def test_its_cluster_and_its_kafka_subscriber(new_namespace, serve, tmp_path):
    namespace = new_namespace(ready=False)
    variables = namespace.variables | {"LOGS": str(tmp_path)}
    written = json.loads(release().python("-m", "tests.release.history", "cluster", **variables))

    namespace.cli("cluster", "setup")  # as the runbook says for an upgrade
    with namespace.connect() as cluster, namespace.running("process"):
        served = serve(cluster)
        check(written, served, written["token"])
        space = served.open(written["token"]).space(history.SPACE)
        last = space.agent("billing").remember("The last word")
        space.revoke(last)

        command = [sys.executable, release().root / "examples/kafka_subscriber.py"]
        command += [variables["RESCIND_KAFKA"], "--topic", f"{namespace.name}.revocations"]
        command += ["--group", namespace.name]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
            try:
                assert f"{history.SPACE}: revoked {last.id}\n" in subscriber.stdout
            finally:
                subscriber.kill()


def test_its_client_works_with_todays_gateway(stored, serve):
    served = serve()
    printed = release().python(
        "-m", "tests.release.history", served.url, RESCIND_TOKEN=served.token()
    )

    def outline(written):
        fields = "kind", "state", "text", "outcome", "erased"
        return [[record[field] for field in fields] for record in written["contents"]["records"]]

    assert outline(json.loads(printed)) == outline(stored[1])


def damage(folder, copy, statement):
    """Opening it first folds its tables again from the log, which would undo the damage."""
    shutil.copytree(folder / "ledger", copy)
    with rescind.open(copy) as ledger:
        ledger.space(history.SPACE).pending()
    with closing(sqlite3.connect(copy / f"{history.SPACE}.rescind")) as sql, sql:
        assert sql.execute(statement).rowcount


def test_a_planted_loss_of_content_is_found(stored, serve, tmp_path):
    folder, written = stored
    damage(folder, tmp_path / "ledger", f"DELETE FROM links WHERE kind = {Index.CHILDREN}")
    with pytest.raises(AssertionError):
        check(written, serve())


def test_a_planted_loss_of_keys_is_found(stored, serve, tmp_path):
    folder, written = stored
    damage(folder, tmp_path / "ledger", "DELETE FROM named_rows WHERE name LIKE 'answer/%'")
    served = serve()
    assert {"seen", "turns", "yes"} <= wrong_retries(written, served.url, served.token()).keys()
