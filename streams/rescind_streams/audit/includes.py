"""A link holds no content, and is made only while its space includes the source."""

from rescind_schema import ids
from rescind_schema.stored import events, rows
from rescind_schema.stored.events import Event
from rescind_streams.audit.past import Past
from rescind_streams.audit.tally import Invariant, Tally
from rescind_streams.audit.watch import Watch


class Includes(Watch):
    """What a link's original says is in another log, so to the other checks it is unknown."""

    invariant = Invariant.PROVENANCE

    def __init__(self, past: Past, tally: Tally) -> None:
        super().__init__(past, tally)
        self._includes: tuple[rows.Include, ...] = ()

    def see(self, event: Event) -> None:
        past = self.past
        match event:
            case events.Included(row):
                self._includes = row.sources
            case events.Recorded(node) if node.link:
                active = (each.prefix for each in self._includes if not each.ended)
                included = any(ids.number(prefix, node.link) for prefix in active)
                self.expect(included, "{} links to a space that was not included", node.id)
                content = past.contents.pop(node.id)
                blank = content and not (content.owner or content.codes or content.digits)
                self.expect(
                    bool(blank) if content else None, "{} is a link, and holds content", node.id
                )
            case events.Declassified(number) if past.fact(number).born.link:
                past.contents.pop(number)
