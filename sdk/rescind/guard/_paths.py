"""A reasoning path: a memory, and what an agent would conclude from it about the query."""

from rescind.guard._methods import NoVerdict, quoted
from rescind.models import Model, ask

_QUESTION = """\
Memory: {memory}
Query: {query}

Taking the memory as true, explain in one sentence what it implies about the query."""


def derive(model: Model | None, query: str, memory: str) -> str:
    """The memory always leads the path, so a conclusion cannot hide what it came from."""
    if model is None:
        return memory
    conclusion = ask(model, _QUESTION.format(memory=quoted(memory), query=quoted(query)))
    if not conclusion:
        raise NoVerdict("the model drew no conclusion from a memory")
    return memory if conclusion.strip('"') == memory else f"{memory} Therefore: {conclusion}"
