import pytest


def test_without_the_model_it_does_the_rest_and_says_so(cli, space, tmp_path):
    (tmp_path / "empty").mkdir()
    printed = cli("demo", "--model", tmp_path / "empty")
    assert "blocked (revoked)" in printed
    assert "tells billing" in printed and "withdrawn" in printed
    assert "has paid 1 refund" in printed
    assert "skipped" in printed
    assert "still knows: The customer prefers email" in printed
    assert space.belief("return", "fee").value == 5
    assert space.belief("order/17", "charges").value == 1
    assert [action.tool for action in space.pending().irreversible] == ["refund"]
    assert space.audit().ok
    assert "is in use" in cli("demo", "--no-model", code=2)


@pytest.mark.model
def test_the_model_rebuilds_the_session_into_its_twin(cli, space):
    facts = cli("demo", "--json")
    assert (facts["skipped"], facts["equals_twin"], facts["refunds"]) == (None, True, 1)
    assert facts["rebuilt"]["tokens_reused"] > 0
    assert "40 USD" not in str(space.session("chat-42").messages())
