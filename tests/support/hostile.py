"""Names that would do harm if anything took them for more than text."""

from support.made import Call, cpu, owner

NAMES = [
    "</script><script>window.pwned=1</script>",
    '<img src="http://127.0.0.1:1/" onerror="window.pwned=1">',
    "<!--<script>",
    "\"'\\${window.pwned=1}`&lt;",
    "__proto__",
    "\x1b[41m\x1b]0;title\x07\x9b2J",
    "one\nfake;line 999\r",
    "%n%s%999999d",
    "\u202eevil\u2028",
    b"\xff\xc0\xaf\xed\xa0\x80",
    "long" * 50000,
]


def hostile_samples():
    """Each is a function, its module and its file, and a service, a process and a thread."""
    return [
        cpu(["main", Call(name, name, name, 1)], 10 + pid, **owner(name, pid))
        for pid, name in enumerate(NAMES, 1)
    ]
