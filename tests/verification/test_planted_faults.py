"""Each rule is broken on purpose, in the real source, and a checker has to notice."""

# ruff: noqa: E501 - a table reads best with one row a line

import inspect
import pkgutil
import textwrap
from collections import defaultdict
from functools import cache
from importlib import import_module

import pytest

import rescind_streams
from tests.verification.judges import audit, scenarios, search, simulation, team

#: By rule: the function, some of its text, what that becomes, and the checker.
# fmt: off
FAULTS = {
    "G1 a key gives its first answer": ("earlier_answer", "answer is None or", "True or", audit("effects")),
    "G1 a call is run once": ("act", "if asked and earlier:", "if False:", audit("effects")),
    "G1 a loser starts again": ("KafkaLog.append", "self.entry(head.seq + 1) == entry", "True", simulation),
    "G1 a read sees all that returned": ("KafkaLog.tail", "if fresh or not", "if not", simulation),
    "G2 an irreversible tool is gated": ("rule", "tool.effect is Effect.IRREVERSIBLE or", "", audit("gate")),
    "G2 not in a tainted session": ("_is_tainted", "Timeline(tables, actor.session).is_tainted()", "False", audit("gate", "expose")),
    "G2 not without a basis": ("_faults", "not view.actor.session and not basis", "False", scenarios),
    "G2 not on a disputed record": ("_unsound", "node.disputed or ", "", search("replacing", "G2", records=2)),
    "G2 not on a tentative record": ("Soundness._dirty_reads", "if oldest :=", "if oldest := 0 and", search("dirty reads", "G2", records=2)),
    "G2 not on a suspended record": ("_unsound", "node.suspended", "False", audit("gate", "amend")),
    "G2 not on a superseded record": ("lapsed", "displaced(node)", "None", search("echoing", "G2", records=2)),
    "G2 not on an expired record": ("lapsed", "not valid(node, view.at)", "False", search("correcting", "G2", records=1)),
    "G2 nor through an ancestor": ("_declared", "else node.parents", "else ()", search("echoing", "G2", records=2)),
    "G2 nor through an echo": ("Soundness._copied", "node.echoes):", "()):", search("echoing", "G2", records=2)),
    "G2 an echo is recorded": ("trace", " | _copied(inputs, text)", "", audit("gate", "outdate")),
    "G2 other exposures do not count": ("_declared", "else node.parents", "else _every_source(node)", search("echoing", "G2", records=2)),
    "G2 unless the policy is strict": ("Soundness.faults", "self._tables.policy.strict", "False", search("strict", "G2", records=2)),
    "G2 a value needs a ground": ("_ground", "if lacking else", "if False else", audit("gate", "refund")),
    "G2 a ground is trusted": ("is_mature", ">= tables.policy.mature_authority", ">= 0", audit("gate", "refund")),
    "G2 a ground is no repeated argument": ("Grounds._is_founded", "self._repeats_a_call(source, value, among)", "False", audit("gate", "refund")),
    "G2 a ground echoes only grounds": ("Grounds._is_founded", "node.confirmed", "True", search("grounding", "G2", records=2)),
    "G2 nor what a tool of little trust said": ("Grounds._is_founded", "node.confirmed", "True", audit("gate", "refund")),
    "G2 no repeat of a call in doubt": ("repeated", " or unknown", "", audit("gate", "time_out")),
    "G2 identity says what a repeat is": ("deed_tag", "is not None:", "is False:", audit("gate", "refund")),
    "G2 some calls need approval": ("is_needed", "tool.approve_when is not None", "False", audit("gate", "approve")),
    "G2 also if they cannot be compared": ("is_needed", "is not False", "is True", audit("gate", "approve")),
    "G2 a denial is no approval": ("_ask_a_person", "is not Approval.APPROVED", "is Approval.WAITING", audit("gate", "approve")),
    "G2 an approval is used up": ("act", "approvals.change(draft, ruling.request, Approval.USED)", "pass", audit("gate", "approve")),
    "G2 an approval expires": ("standing", "<= now", "< 0", audit("gate", "approve")),
    "G2 an approval is for its session": ("find", "(node.agent, node.session) == (actor.writer.name, actor.session_id)", "True", audit("gate", "approve")),
    "G2 only shadow mode overrules the gate": ("act", 'draft.policy.gate == "shadow"', "True", audit("gate")),
    "G2 and it records the objection": ("act", "objection=fault.reason, ", "", audit("gate", "policy")),
    "G2 not out of scope": ("_faults", "v.in_scope(body)", "True", search("amending", "G2", records=1)),
    "G2 immature only with a grant": ("_immature", "node.state is not State.ACTION_SAFE", "False", audit("gate")),
    "G2 some tools always need a grant": ("_needs_grant", "tool.needs_grant or", "", audit("gate")),
    "G2 a grant is used up": ("act", "grant.uses - 1", "grant.uses", audit("gate", "grant")),
    "G2 a grant can be revoked": ("revoke", "revoked=True", "revoked=False", scenarios),
    "G2 a grant expires": ("covers", "tables.now < grant.expires", "True", audit("gate", "grant")),
    "G2 a grant is for its arguments": ("covers", "terms.arguments is None", "True", audit("gate", "grant")),
    "G2 a grant is for its agent": ("covers", "grant.agent in (None, agent)", "True", audit("gate", "grant")),
    "G2 nothing is in flight": ("_in_flight", "node.state in STAGED", "False", scenarios),
    "G2 no repeat of a listed action": ("repeated", "(listed and not node.acknowledged) or", "", audit("gate", "repeat")),
    "G2 nor of one that was erased": ("_alike", "in {exact, tag}", "in ()", audit("gate", "repeat")),
    "G2 an erased deed leaves its tag": ("Walk._erase", "if node and node.deed and", "if False and", audit("gate", "repeat")),
    "G2 an agent's message is no ground": ("link_for", "return link_to(tables, actor, *filter(None, (told, caller)))", "return None", team),
    "G2 a sender's later inputs are not the receiver's": ("behind", "point.time or tables.last_id", "tables.last_id", team),
    "G3 a message descends from its sender": ("behind", "return timeline.frontier()", "return []", audit("provenance", "delegate")),
    "G3 an answer comes back": ("learnt_by", ", *answers]", "]", audit("provenance", "delegate")),
    "G3 also by way of `act`": ("keep", "[*read, *learnt]", "read", team),
    "G3 repair reaches every child": ("_Repair._reaching", ", *node.exposures)", ")", audit("deletion")),
    "G3 also across steps": ("Frontier.save", "queued[:1]", "()", search("sparing in steps", "G3", records=3)),
    "G3 a spared record has grounds": ("_Repair._visit", "events.Spared(row.id, self.cascade.id, verdict.grounds, verdict.support)", "events.Weighed(row.id, None, ())", audit("deletion", "expose")),
    "G3 no turn is spared": ("is_checked", "node.is_transcribed or", "", audit("deletion", "expose")),
    "G3 nor what cites the fact": ("Verdicts.on", "not used.isdisjoint(node.parents)", "False", audit("deletion", "expose")),
    "G3 nor an echo": ("check", "= _echo(text, evidence)", "= None", search("sparing", "G6", records=2, operations=1)),
    "G3 what saw the fact needs support": ("Verdicts.on", "if used and self._level", "if False and self._level", audit("deletion", "expose")),
    "G3 what is undecided is not served": ("_Undecided.leads_to", "current.id > self._decided", "False", search("sparing in steps", "G3", records=3, operations=1)),
    "G6 what is in doubt is not destroyed": ("_Repair._keys", " and self.cascade.id not in node.doubts", "", audit("deletion", "expose")),
    "G6 nor what only saw that": ("Verdicts.on", "Verdict(used=bool(used))", "Verdict(used=True)", audit("deletion", "expose")),
    "G6 nothing goes before its age": ("erase_aged", "time > draft.now - age * 1e6", "False", audit("deletion", "age")),
    "G8 the walk stops at what is clean": ("_Repair._visit", "if verdict.grounds:", "if False:", search("sparing", "G8", operations=1)),
    "G8 doubt does not spread": ("Verdicts.on", "if used and self._level", "if self._level", search("sparing", "G8", operations=1)),
    "G8 what was born below a clean record is cleared": ("_Repair._acquit", "if number not in node.taints or node.doomed:", "if True:", search("sparing in steps", "G8", operations=1)),
    "release only what is in doubt": ("_Step._visit", " and causes <= set(node.doubts)", "", audit("healing", "expose")),
    "G3 nothing is served in mid-repair": ("View.permits", "self.ancestry.tainted(node)", "node.tainted", search("lineage", "G3", records=2, step=1)),
    "G3 no commit takes a descendant": ("record", "if ancestry.tainted(source)", "if False", audit("deletion")),
    "G3 an abort cascades": ("_take_back", "if roots:", "if False:", search("dirty reads", "G3", records=2)),
    "G3 a session is tainted": ("_Repair._taint", "session.tainted_by == self.cascade.id", "True", audit("deletion")),
    "G3 a tainted session has no model turn": ("Scribe.add", "self.timeline.check_clean()", "pass", audit("deletion")),
    "G3 others are untouched": ("revoke", "with_copies(draft, roots)", "(*roots, *draft.node(roots[0]).parents)", search("lineage", "G3", records=2)),
    "G3 actions are listed": ("_Repair._strike", "action.irreversible or action.owed", "action.owed", audit("effects")),
    "G3 compensations are owed": ("_Repair._strike", "action.irreversible or action.owed", "action.irreversible", audit("effects")),
    "G3 beliefs fall, summaries wait": ("_fate", "node.kind in _FALL_WITH_PARENTS", "True", scenarios),
    "G3 the slot is decided again": ("_Repair._slots", "if node.order and", "if False and", search("replacing", "twin", records=2)),
    "G3 a note saw its whole session": ("_seen_by", "if node.voice and not node.noted", "if node.voice", audit("provenance", "annotate")),
    "G3 a read is an exposure": ("exposures", "if actor.transaction:", "if False:", audit("provenance")),
    "G3 a turn links to all before it": ("Scribe.add", "self.timeline.frontier()", "[]", audit("provenance")),
    "G4 authority follows parents": ("authority", "if not parents:", "if True:", audit("authority")),
    "G4 retelling does not raise it": ("stage", "retold.ceiling", "1.0", audit("authority", "refund")),
    "G4 not in any order": ("stage", "retold.ceiling", "1.0", search("grounding", "G4", records=2)),
    "G4 a result has its tool's trust": ("derive", "trust = draft.trust(source)", "pass", audit("authority", "refund")),
    "G4 no source above the writer": ("check_source", "if source and", "if False and", audit("authority")),
    "G4 mature by authority alone": ("live_state", "node.authority >= tables.policy.mature_authority", "True", audit("authority")),
    "G4 readers are inherited": ("inherit", "source.readers", "()", search("amending", "G4", records=2)),
    "G4 scope is inherited": ("inherit", "body.scope", "None", audit("scope")),
    "G4 the owner is inherited": ("inherit", "owners[body.owner] = None", "pass", audit("scope")),
    "G4 two owners do not mix": ("stage", "len(inherited.owners) > 1", "False", audit("scope", "mix")),
    "G4 a copy keeps its readers": ("_reissue", "readers=old.readers", "readers=()", audit("scope", "reissue")),
    "G4 narrowing passes down": ("pass_down", "not readers and scope is None", "True", audit("scope", "amend")),
    "G4 a read keeps to its readers": ("View.may_know", "may_read(self.actor.agent, node.readers)", "True", audit("scope", "pry")),
    "G4 a read keeps to its owner": ("View.may_know", "self.everyone or", "True or", search("amending", "G4", records=1)),
    "G4 a read keeps to its scope": ("View.permits", "self.in_scope(body)", "True", audit("scope", "pry")),
    "G4 a guess at a restricted value tells nothing": ("_unseen", "if not restrictions", "if False and not restrictions", audit("scope", "pry")),
    "G5 a rebuild keeps nothing tainted": ("Split._is_clean", "self.clean(item.records) == item.records", "True", audit("deletion", "replay")),
    "G6 descendants are erased": ("_Repair._keys", "node.id not in kept", "node.id in self.cascade.roots", audit("deletion")),
    "G6 erasure follows a copy": ("_Repair._reaching", "node.origin and self._erases", "False", search("repairs", "G3", records=1, operations=3)),
    "G6 and a copy's original": ("with_copies", "node.origin if originals else 0", "0", audit("deletion", "reissue")),
    "G6 a result is tied to what its tool read": ("keep", "if not read:", "if True:", audit("provenance")),
    "G6 also when it is kept apart": ("keep", "[action], read)", "[action], [])", audit("provenance")),
    "G6 a replayed result is tied to the first": ("_Rebuild._answer_again", "source.id if copied else 0", "0", audit("provenance", "replay")),
    "G6 and goes with it": ("with_copies", "if node.voice or node.deed else", "if False else", audit("deletion", "replay")),
    "G6 keys are destroyed": ("Engine._attempt", "storage.vault.destroy(draft.changes.erased)", "pass", audit("deletion")),
    "G6 a loser's keys go too": ("discard", "in rows", "in ()", simulation),
    "G7 state is the fold of the log": ("Draft.emit", "self.events.append(event)", "isinstance(event, events.Confirmed) or self.events.append(event)", audit("state")),
    "G7 views lose no content": ("Projection.add_to", "in entry.sealed", "in entry.sealed[1:]", simulation),
    "G8 what has no tainted input is cleared": ("_Step._visit", "free := causes - reaching - named", "free := set()", audit("healing", "expose")),
    "G8 at any depth": ("_Step._visit_next", "self._visit(node)", "len(self.did['cleared']) or self._visit(node)", search("healing", "G8", operations=2)),
    "G8 also across steps": ("_Step._visit_next", "self.after = node.id", "self.after = node.id + 9", search("healing in steps", "G8", records=2, step=1)),
    "G8 sessions are cleared": ("_Step._clear_session", "if session and", "if False and", audit("healing", "expose")),
    "G8 a record stands as it did": ("Returns._enter_again", "Standing(state)", "_WITHHELD", audit("healing", "expose")),
    "G8 its slot is decided again": ("Returns.finish", "in self._undecided:", "in ():", search("undoing", "twin", records=2, operations=2)),
    "heal not what was named": ("_Step._visit", "causes - reaching - named", "causes - reaching", audit("healing", "expose")),
    "heal not with a tainted input": ("_Step._visit", "causes - reaching - named", "causes - named", audit("healing", "expose")),
    "heal never an echo": ("check", "= _echo(text, evidence)", "= None", audit("healing", "expose")),
    "heal nor one of an echo": ("check", "= _echo(text, evidence)", "= None", search("healing", "G3", records=2, operations=2)),
    "heal a session only when it is clean": ("_Step._clear_session", " and is_clean(draft, session)", "", audit("healing", "expose")),
    "undo leaves other repairs": ("_causes", "set(node.taints).intersection(healing.causes)", "set(node.taints)", search("healing", "G3", records=2, operations=3)),
    "undo lifts only what it names": ("_causes", "set(node.taints).intersection(healing.causes)", "set(node.taints)", audit("healing", "undo")),
    "correct revokes the old record": ("correct", "with_copies(draft, [old.id])", "(number,)", audit("provenance", "correct")),
    "correct keeps its readers": ("correct", "readers=old.readers", "readers=()", audit("scope", "correct", "pry")),
    "correct adds no authority": ("correct", "else old.authority", "else 1.0", audit("authority", "correct")),
    "erase what is in doubt and no more": ("_Repair._reaching", "not (cascade.spares and spared)", "True", search("sparing", "G8", operations=2)),
    "commit bad_parent": ("_check", "node.tainted or ((node.parents or node.exposures) and Ancestry(tables).tainted(node))", "False", search("lineage", "G3", records=2, step=1)),
    "commit stale parent": ("_check", "parent.state is State.SUPERSEDED", "False", scenarios),
    "commit stale read": ("_check", "if changed:", "if False:", scenarios),
    "commit stale replaces": ("_check", "_replaced_already(tables, node)", "False", scenarios),
    "commit laundering": ("asks_more_readers", "return not all(", "return False and all(", scenarios),
    "commit overgeneralized": ("_refusal", "if too_wide", "if False", scenarios),
    "commit weak_evidence": ("_check", "node.confidence < policy.min_confidence", "False", scenarios),
    "commit expired": ("_check", "expired(node, tables.now)", "False", scenarios),
    "commit all or none": ("commit_all", "failures and not partial", "False", scenarios),
    "slot older evidence": ("loses", "new.dated < old.dated", "False", scenarios),
    "slot outranked": ("loses", "new.authority < old.authority", "False", scenarios),
    "slot disputed": ("loses", "new.source == old.source", "True", scenarios),
    "slot superseding quarantines": ("_Following._orphan", "if node.order:", "if False:", scenarios),
    "isolation by risk": ("View.stable", "self.isolation not in _STABLE", "True", scenarios),
}
# fmt: on


@cache
def functions():
    """Every function and method of the ledger, by its qualified name."""
    found = defaultdict(list)
    for module in pkgutil.walk_packages(rescind_streams.__path__, "rescind_streams."):
        members = [*vars(import_module(module.name)).values()]
        members += [each for cls in members if inspect.isclass(cls) for each in vars(cls).values()]
        for function in {each for each in members if inspect.isfunction(each)}:
            if function.__module__ == module.name:
                found[function.__qualname__].append(function)
    return found


def plant(monkeypatch, name, old, new):
    """The target is the one function of this name that has this text, in whatever module."""
    sources = {each: textwrap.dedent(inspect.getsource(each)) for each in functions()[name]}
    targets = [each for each, source in sources.items() if old in source]
    assert len(targets) == 1, f"{name} has changed; write this fault in its new words"
    (function,), made = targets, {}
    exec(sources[function].replace(old, new, 1), function.__globals__, made)
    monkeypatch.setattr(function, "__code__", made[function.__name__].__code__)


@pytest.mark.parametrize("rule", FAULTS)
def test_a_broken_rule_is_caught(rule, monkeypatch):
    *fault, judge = FAULTS[rule]
    plant(monkeypatch, *fault)
    assert judge()


def test_the_scenarios_pass_as_the_judge_runs_them():
    assert scenarios() is None
