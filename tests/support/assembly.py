"""The smallest .NET assembly with an async method, and its PDB, as seeds for fuzzing."""

import struct
import zlib

GUID = bytes(range(16))


def metadata(tables, **heaps):
    """Each table is a list of rows."""
    head = struct.pack("<IIQQ", 0, 2, sum(1 << number for number in tables), 0)
    counts = b"".join(struct.pack("<I", len(rows)) for rows in tables.values())
    streams = {"~": head + counts + b"".join(map(b"".join, tables.values())), **heaps}
    names = [f"#{name}".encode().ljust((len(name) + 5) & ~3, b"\0") for name in streams]
    headers, at = b"", 20 + sum(8 + len(name) for name in names)
    for name, stream in zip(names, streams.values(), strict=True):
        headers, at = headers + struct.pack("<II", at, len(stream)) + name, at + len(stream)
    start = b"BSJB" + bytes(14) + struct.pack("<H", len(streams))
    return start + headers + b"".join(streams.values())


def pdb():
    points = bytes([0, 0, 0, 1, 10, 1, 2, 0, 0, 3, 0, 1, 2, 0])
    blobs = b"\0\4a.cs\3/\0\1" + bytes([len(points)]) + points
    tables = {0x30: [struct.pack("<4H", 6, 0, 0, 0)], 0x31: [struct.pack("<HH", 1, 10)] * 2}
    return metadata(tables, Blob=blobs, Pdb=GUID)


def assembly():
    """It holds its PDB too."""
    types = [struct.pack("<I5H", 0, 1, 1, 0, 1, 1), struct.pack("<I5H", 0, 6, 0, 0, 1, 2)]
    methods = [struct.pack("<I5H", 0, 0, 0, name, 0, 1) for name in (1, 14)]
    tables = {2: types, 6: methods, 0x29: [struct.pack("<HH", 2, 1)]}
    parts = [b"RSDS" + GUID, b"MPDB" + struct.pack("<I", len(pdb())) + zlib.compress(pdb())[2:]]
    parts.append(metadata(tables, Strings=b"\0Shop\0<A>d__1\0MoveNext\0"))
    starts = [424 + sum(map(len, parts[:number])) for number in range(3)]
    image = bytearray(424) + b"".join(parts)
    struct.pack_into("<2s58xI4sHH12xH2xH", image, 0, b"MZ", 64, b"PE", 0, 1, 224, 0x10B)
    struct.pack_into("<II56xII", image, 232, 368, 56, 352, 16)
    struct.pack_into("<III", image, 324, 0, len(image), 0)
    struct.pack_into("<II", image, 360, starts[2], len(parts[2]))
    for number, kind in enumerate((2, 17)):
        entry = 0x504D, kind, len(parts[number]), 0, starts[number]
        struct.pack_into("<H4I", image, 378 + 28 * number, *entry)
    return bytes(image)


def assembly_seeds():
    """For target_assembly.c, with a map from code to IL in the format of each version."""
    for version, bounds in (8, b"\4\x02\x03\x84\x01"), (10, b"\4\x22\x02\x60\x10"):
        queries = [struct.pack("<II", row, len(bounds)) + bounds for row in (1, 2)]
        request = struct.pack("<III", version << 8, 0, 1) + b"".join(queries)
        for beside in pdb(), b"":
            yield struct.pack("<HH", len(assembly()), len(beside)) + assembly() + beside + request
