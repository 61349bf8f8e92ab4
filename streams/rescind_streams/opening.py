"""The one way from a site and a name to an engine."""

from collections.abc import Callable

from rescind_streams.engine import Engine
from rescind_streams.fence import fenced
from rescind_streams.ports import Site, Storage

MakeEngine = Callable[[str, Storage], Engine]


def open_space(site: Site, space: str, *, fence: bool = True, make: MakeEngine = Engine) -> Engine:
    """The caller closes it. Only whoever imports or restores the space may pass its fence."""
    return make(space, fenced(site, space, importing=not fence))
