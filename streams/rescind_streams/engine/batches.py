"""Taking entries a few at a time. They are counted in bytes, since one can be very large."""

import math
from collections.abc import Iterable, Iterator


def batches(entries: Iterable[bytes], size: int, most: float = math.inf) -> Iterator[list[bytes]]:
    """Each batch ends with the entry that takes it to `size`, or to `most` entries."""
    batch, left = [], size
    for data in entries:
        batch.append(data)
        if (left := left - len(data)) <= 0 or len(batch) >= most:
            yield batch
            batch, left = [], size
    if batch:
        yield batch
