"""Every public call, by every way in, at one size and at ten times that size.

`spaces` makes the space larger and `inputs` the call's own input. Each prints every call, and keeps
only the worst. Times are CPU time, the least of a few tries, with the gateway in the same process.
"""

from benchmarks.speed.sweep.inputs import tenfold_inputs
from benchmarks.speed.sweep.spaces import tenfold_spaces

__all__ = ["tenfold_inputs", "tenfold_spaces"]
