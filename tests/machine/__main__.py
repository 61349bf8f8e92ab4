"""Play a range of seeds, and print the first run with each kind of fault."""

import argparse
import json
import sys

from tests.machine.runs import STEPS, plan, play, shrink

parser = argparse.ArgumentParser(prog="python -m tests.machine", description=__doc__)
parser.add_argument("first", type=int)
parser.add_argument("last", type=int)
parser.add_argument("--steps", type=int, default=STEPS)
parser.add_argument("--brief", action="store_true", help="print only the seeds of each kind")
parser.add_argument("--without", nargs="+", default=(), metavar="VERB")
options = parser.parse_args()

seeds = {}
for seed in range(options.first, options.last + 1):
    if (outcome := play(steps := plan(seed, options.steps, options.without))).fault:
        seeds.setdefault(outcome.fault.kind, []).append(seed)
        if not options.brief and seeds[outcome.fault.kind] == [seed]:
            print(f"--- seed {seed}\n{shrink(steps, outcome)}\n", flush=True)
print(json.dumps(seeds))
sys.exit(bool(seeds))
