"""Where today's code differs from the release on purpose, and why.

An entry that is no longer needed fails the tests, so these lists stay true.

The promise covers the names in each `__all__` of `rescind` and `rescind_services.replay`, every
public name of `rescind_schema`, the command line, the HTTP API, and all that the release stored.
It does not cover `rescind_streams`, the rest of `rescind_services`, names that start with an
underscore, or the constructors of handles, which only the SDK calls. So of the release's tests only
the contract suite is run. It gets its fixtures from `contract_fixtures.py`, since the release's own
import `rescind_streams`. A contract test that uses a private name is run while it passes, and is
listed here once that name has gone.
"""

_FALSE_ALARMS = (
    "The default model, at the default threshold, found contradictions among true facts and "
    "withheld them. Both defaults changed; a caller who names a model should name a threshold too."
)
_CUT_SHORT = (
    "The default of 256 tokens cut real replies short, and a reasoning model spent them all on "
    "thinking. It is now 4,096."
)

#: Tests of the release's contract suite that fail today, as `file::test`.
CONTRACT: dict[str, str] = {}

#: Places that `surface.breaks` reports.
SURFACE: dict[str, str] = {
    "rescind.guard.Entailment(model)": _FALSE_ALARMS,
    "rescind.guard.Entailment(threshold)": _FALSE_ALARMS,
    "rescind_services.replay.Decoding(max_new_tokens)": _CUT_SHORT,
    "rescind replay --max-new-tokens": _CUT_SHORT,
}

#: Keys of `history.py` whose retry gets another answer than the release gave.
RETRIES: dict[str, str] = {}
