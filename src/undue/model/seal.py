"""A checksum of an array that is too large to copy, to tell whether its owner has changed it since."""

from undue.engine.arrays import Floats
from undue.engine.run.threads import in_stretches


def seal_of(x: Floats) -> list[int]:
    """A hash of the bytes of a contiguous array. Sums would miss values that have swapped places."""
    from xxhash import xxh3_64_intdigest

    return list(in_stretches(lambda entries: xxh3_64_intdigest(entries.data), x))
