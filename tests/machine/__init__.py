"""A seeded state machine that drives the whole public SDK, and follows every text that it writes.

Each text holds a *canary*, a word that occurs nowhere else. Agents, models and tools repeat the
canaries of what they were given, as real ones repeat facts. So the replies alone show whether a
guarantee holds, with no model of the ledger's lineage: a canary must not reach a reader or an owner
who may not have it, reach an agent once it was taken back, or reach anybody once it was erased.
Tools count their runs, so that no deed happens twice.

A seed chooses some of the verbs and a sequence of steps. While a tool or a model is at work,
another step may run. A run that finds a fault is cut down to the steps that matter, and printed.

    python -m tests.machine 0 500      # these seeds

To add a verb, write a function of `(world, dice)` under `@verb`, and make its calls through
`world.call`.
"""
