"""Large content is loaded from the views, whenever they were last moved."""

from rescind_schema import limits
from rescind_streams.engine import uploads
from rescind_streams.processors.rebuild import catch_up
from tests.chats import user
from tests.cluster.spaces import Loaded


def test_pieces_that_were_projected_before_their_record(quiet, elsewhere, name, monkeypatch):
    long, stow = user("word " * 4 * limits.MIB), uploads._stow

    def stow_and_project(engine, data):
        stowed = stow(engine, data)
        catch_up(quiet)
        return stowed

    monkeypatch.setattr(uploads, "_stow", stow_and_project)
    writer = Loaded(quiet, name)
    turn = writer.agent.session("ana").add(long)
    catch_up(quiet)
    reader = Loaded(elsewhere, name)
    assert reader.space.session("ana").messages() == [long]
    assert len(reader.space.erase(turn).also_erased) > 20
    catch_up(quiet)
    assert Loaded(elsewhere, name).state() == reader.state()
