"""Burns CPU time in known places, and prints what Python itself says of each of those stacks.

Usage: frames.py WARM_UP SECONDS SCENARIO...   Its name is "judged" while the scenarios run.
"""

import _thread
import itertools
import operator
import os
import sys
import time
import traceback


def rounds(seconds, each):
    """What an iterator gives again and again for that long. No Python code runs for it."""
    deadline = time.thread_time() + seconds
    ticks = itertools.takewhile(deadline.__gt__, iter(time.thread_time, None))
    return map(operator.itemgetter(0), zip(itertools.repeat(each), ticks))  # noqa: B905


def report(seconds, each):
    places = [
        f"{getattr(frame.f_code, 'co_qualname', frame.f_code.co_name)}|{frame.f_code.co_filename}"
        f"|{line}"
        for frame, line in traceback.walk_stack(sys._getframe(1))
    ]
    os.write(1, "\t".join([str(_thread.get_native_id()), *places[::-1]]).encode() + b"\n")
    return rounds(seconds, each)


# Each is on one line, so that all the time is spent where the report was made.
exec(
    compile(
        "def burn(seconds):\n"
        "    for _ in itertools.chain.from_iterable(report(seconds, range(3000))): _ += 1\n"
        "def burn_unlocked(seconds):\n"
        "    for size in report(seconds, 1 << 17): os.urandom(size)\n",
        "<burners>",
        "exec",
    )
)
burn, burn_unlocked = globals()["burn"], globals()["burn_unlocked"]


class Shop:
    class Till:
        def __init__(self, seconds):
            burn(seconds)

    @staticmethod
    def ünïcödé(seconds):
        def 計算():
            return [Shop.Till(seconds) for _ in range(1)]

        return 計算()

    @property
    def total(self):
        return lambda seconds: self.ünïcödé(
            seconds,
        )


def methods(seconds):
    Shop().total(seconds)


def generators(seconds):
    def inner():
        yield burn(seconds / 3)
        yield burn(seconds / 3)

    def outer():
        yield from inner()
        yield burn(seconds / 3)

    list(outer())


def coroutines(seconds):
    class Pause:
        def __await__(self):
            yield

    async def fetch():
        await Pause()
        burn(seconds / 2)

    async def handle():
        await fetch()
        try:
            raise KeyError
        except KeyError:
            await fetch()

    for _ in handle().__await__():
        pass


def bounce(depth, seconds):
    """Every other call is from C."""
    if depth:
        return sorted([0], key=lambda _: bounce(depth - 1, seconds))
    return burn(seconds)


def callbacks(seconds):
    bounce(40, seconds)


def descend(depth, seconds):
    return descend(depth - 1, seconds) if depth else burn(seconds)


def recursion(seconds):
    descend(600, seconds)


def lines(seconds):
    """Tables of lines have several forms, by how far apart lines and instructions are."""
    gaps = [0, 1, 2, 5, 100, 130, 300, 5000]
    body = "".join(
        "\n" * gap + "    seconds += 0\n" * (gap % 90) + "    burn(seconds)\n" for gap in gaps
    )
    source = f"def long(seconds):\n{body}    burn(\n{chr(10) * 200}seconds)\n"
    scope = {"burn": burn}
    exec(compile(source, "/nowhere/" + "long/" * 80 + "\U0001f40d.py", "exec"), scope)
    scope["long"](seconds / (len(gaps) + 1))


def reuse(seconds):
    """Each function is freed before the next is made, so their addresses repeat."""
    for i in range(20):
        scope = {"burn": burn}
        exec(compile(f"def made_{i:02}(seconds): burn(seconds)", f"<made {i:02}>", "exec"), scope)
        scope[f"made_{i:02}"](seconds / 20)
        scope.clear()


def threads(seconds):
    def work(function, lock):
        function(seconds / 8)
        lock.release()

    locks = [_thread.allocate_lock() for _ in range(8)]
    for function, lock in zip([burn, burn_unlocked, methods, generators] * 2, locks):  # noqa: B905
        lock.acquire()
        _thread.start_new_thread(work, (function, lock))
    for lock in locks:
        lock.acquire()


def forks(seconds):
    for function in (methods, generators):
        if not os.fork():
            function(seconds / 2)
            os._exit(0)
        os.wait()


def rename(name):
    with open("/proc/self/comm", "w") as file:
        file.write(name)


def main(warm_up, seconds, *scenarios):
    for _ in rounds(float(warm_up), None):
        pass
    rename("judged")
    for name in scenarios:
        globals()[name](float(seconds))
    rename("done")


main(*sys.argv[1:])
