"""A pseudo-terminal, read back through the terminal emulator pyte."""

import contextlib
import fcntl
import os
import pty
import select
import struct
import termios

import pyte

from support.harness import wait_until

UP, DOWN, RIGHT, LEFT = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D"
END, ENTER, ESCAPE = "\x1b[F", "\r", "\x1b"
CTRL_C, CTRL_Q, CTRL_S, CTRL_Z, CTRL_BACKSLASH = "\x03", "\x11", "\x13", "\x1a", "\x1c"

# pyte keeps private modes shifted.
ALTERNATE_SCREEN = 1049 << 5


class Terminal:
    """Runs a program as the leader of a session, with this as its controlling terminal."""

    def __init__(self, harness, *arguments, columns=80, rows=24, stderr=None, **environment):
        self.master, self.slave = pty.openpty()
        os.set_blocking(self.master, False)
        self.screen, self.received = pyte.Screen(columns, rows), bytearray()
        self.stream = pyte.ByteStream(self.screen)
        self.resize(columns, rows)
        self.modes = termios.tcgetattr(self.slave)
        self.process = harness.start(
            *arguments,
            stdin=self.slave,
            stdout=self.slave,
            stderr=stderr or self.slave,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C.UTF-8"} | environment,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def hang_up(self):
        for fd in (self.master, self.slave):
            if fd is not None:
                os.close(fd)
        self.master = self.slave = None

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self):
        with contextlib.suppress(BlockingIOError):
            while data := os.read(self.master, 65536):
                self.received += data
                self.stream.feed(data)
                # A long text comes a few kilobytes at a time.
                select.select([self.master], [], [], 0.01 if len(data) > 2048 else 0)

    @property
    def lines(self):
        self.read()
        rows, columns = range(self.screen.lines), range(self.screen.columns)
        return ["".join(self.screen.buffer[y][x].data for x in columns).rstrip() for y in rows]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def highlighted(self):
        """The line in reverse video, or ""."""
        lines = enumerate(self.lines)
        return "".join(line for y, line in lines if self.screen.buffer[y][0].reverse)

    def wait(self, condition):
        try:
            return wait_until(condition)
        except AssertionError:
            raise AssertionError(f"timed out at this screen:\n{self.text}") from None

    def wait_for(self, *phrases):
        self.wait(lambda: all(map(self.text.__contains__, phrases)))

    def finish(self):
        self.wait(lambda: self.read() or self.process.poll() is not None)
        self.read()
        return self.process.returncode

    @property
    def is_taken(self):
        self.read()
        return ALTERNATE_SCREEN in self.screen.mode

    @property
    def is_restored(self):
        return (
            not self.is_taken
            and not self.screen.cursor.hidden
            and pyte.modes.DECAWM in self.screen.mode
            and not self.screen.cursor.attrs.reverse
            and termios.tcgetattr(self.slave) == self.modes
            and os.get_blocking(self.slave)
        )
