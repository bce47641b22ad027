"""One CRC from those of the parts, so that processes can each read some of the data."""

import zlib
from collections.abc import Iterable


def join_checksums(checksums: Iterable[int], length: int, start: int = 0) -> int:
    """The CRC-32 of parts of `length` bytes each, one after another, from each part's own.

    A CRC is linear in its bits. So what a further part does to the CRC so far can be tabulated, a byte at a time.

    >>> join_checksums([zlib.crc32(b"red"), zlib.crc32(b"tan")], 3) == zlib.crc32(b"redtan")
    True
    """
    zeros = bytes(length)
    of_zeros = zlib.crc32(zeros)
    tables = []
    for first_bit in range(0, 32, 8):
        table = [0]
        for bit in range(first_bit, first_bit + 8):
            moved = zlib.crc32(zeros, 1 << bit) ^ of_zeros
            table += [entry ^ moved for entry in table]
        tables.append(table)
    joined = start
    for checksum in checksums:
        for table, byte in zip(tables, joined.to_bytes(4, "little"), strict=True):
            checksum ^= table[byte]
        joined = checksum
    return joined
