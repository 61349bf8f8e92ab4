"""A model that answers `memorize` by rule, for tests of what becomes of its answers."""

import json
import re

from rescind._memorizing import prompts
from rescind_schema import messages

_VERDICTS = {
    "paraphrase": {"effect": "repeats"},
    "contradiction": {"effect": "replaces"},
    "unrelated": {"effect": "adds", "new_topic": "b"},
}


def _text(message):
    return messages.text(messages.as_dict(message))


def is_memorizing(prompt):
    """Whether these messages, in any dialect, are a question of `memorize`."""
    return prompts.OPENING in _text(prompt[0])


def moves(said):
    """The facts in "I live in Lyon" or "I moved to Oslo"."""
    return [f"The user lives in {city}" for city in re.findall(r"(?:live in|moved to) (\w+)", said)]


def by_last_word(old, new):
    """Two statements that differ only in their last word contradict each other."""
    return "contradiction" if old.split()[:-1] == new.split()[:-1] else "unrelated"


def memorizer(facts=moves, relation=by_last_word):
    """`facts` gives a message's facts, as texts or items, and `relation` a pair's."""

    def item(number, fact):
        fields = {"text": fact} if isinstance(fact, str) else fact
        return {"message": int(number), "text": "", "kind": "fact", "change": False} | fields

    def match(old, new):
        verdict = relation(old[2], new[2])
        fields = _VERDICTS[verdict] if isinstance(verdict, str) else verdict
        about = {"old_topic": "a", "new_topic": "a", "holds": "one value"}
        values = {"old_value": old[2].split()[-1], "new_value": new[2].split()[-1]}
        return {"new": int(new[1]), "old": int(old[1])} | about | values | fields

    def model(prompt):
        shown = _text(prompt[-1])
        if lines := re.findall(r"^(Old|New) (\d+): (.*)", shown, re.MULTILINE):
            pairs = [(old, new) for at, new in enumerate(lines) for old in lines[:at]]
            answer = {"matches": [match(old, new) for old, new in pairs if new[0] == "New"]}
        elif lines := re.findall(r"^(\d+)\. \w+: (.*)", shown, re.MULTILINE):
            answer = {"items": [item(n, fact) for n, said in lines for fact in facts(said)]}
        else:
            answer = item(0, next(iter(facts(shown)), ""))
        return {"role": "assistant", "content": json.dumps(answer)}

    return model
