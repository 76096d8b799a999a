"""LuaJIT's frames, judged by its own backtraces. Run with -s for figures."""

import http.client
import os
import re
import shutil
import socket

import pytest

from support.builder import LSPROFD, WORKLOADS
from support.dumps import Dump, functions
from support.harness import free_port, wait_for_sampling, wait_until
from support.interpreters import GAP
from support.lua import (
    LUAJITS,
    PACKAGES,
    SCENARIOS,
    Backtraces,
    command_of,
    is_clean,
    lua_frames,
    lua_names,
)

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="only native frames")
LUAJIT = LUAJITS["luajit2"]
EACH_BUILD = pytest.mark.parametrize("luajit", LUAJITS.values(), ids=LUAJITS)
EACH_MODE = pytest.mark.parametrize("mode", ["interpreted", "compiled"])
IS_THOROUGH = bool(os.environ.get("PEERS"))  # as in `make test-runtimes`
SECONDS = float(os.environ.get("LUA_SECONDS", "1"))  # more of them give finer figures


def options(mode):
    return ["-joff"] * (mode == "interpreted")


@EACH_BUILD
@EACH_MODE
def test_frames_and_lines_are_those_of_its_backtraces(harness, luajit, mode):
    script = [WORKLOADS / "frames.lua", 0.3 * SECONDS, 0.04 * SECONDS, *SCENARIOS]
    profile = harness.snapshot("-F", 1999, "--", *command_of(luajit), *options(mode), *script)
    share, total = Backtraces(profile.stdout, mode == "compiled").judge(profile)
    print(f"\n{luajit} {mode}: {100 * share:.2f}% of {total} match")

    def has_library_between(sample):
        frames = sample.frames[: sample.frames.index(lua_frames(sample)[-1])]
        paths = [frame.mapping.path if frame.mapping else "" for frame in frames]
        return any("libc.so" in path for path in paths[[f.name for f in frames].index("qsort") :])

    called_back = profile.where(lambda s: "qsort" in lua_names(s) and "burn" in lua_names(s))
    called_back.assert_share(has_library_between, 0.99, 20)


BUSY = {
    "calls": (
        """local function leaf(x) return x + 1, x end
        local function varying(...) local x = leaf(...) return x end
        local object = setmetatable({}, {__index = function(_, x) return varying(x) + 1 end})
        function step() for i = 1, 1e4 do pcall(leaf, object[i]) end end""",
        r"( __index( varying( leaf)?)?| pcall( <busy.lua:1>)?)?",
    ),
    "coroutines": (
        """local function wait() coroutine.yield() end
        local resume = coroutine.wrap(function() while true do wait() end end)
        function step() for i = 1, 1e4 do resume() end end""",
        r"( resume( <busy.lua:2>( wait( yield)?)?)?)?",
    ),
    "callbacks": (
        """local function less(a, b) return a % 97 < b % 97 end
        function step() local t = {} for i = 1, 500 do t[i] = i end table.sort(t, less) end""",
        r"( sort( <busy.lua:1>)?)?",
    ),
    "recursion": (
        """local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end
        function step() fib(20) end""",
        r"( fib){0,20}",
    ),
}
LOOP = """
local function run(seconds)
  local stop = os.clock() + seconds repeat step() until os.clock() > stop
end
local ffi = require("ffi") ffi.cdef("int prctl(int, const char *);")
run(tonumber(arg[1])) ffi.C.prctl(15, "judged")
run(tonumber(arg[1])) ffi.C.prctl(15, "done")"""


@EACH_BUILD
@EACH_MODE
@pytest.mark.parametrize("case", BUSY if IS_THOROUGH else ["calls", "coroutines"])
def test_code_that_only_calls_and_switches_has_possible_stacks(harness, luajit, mode, case):
    source, callees = BUSY[case]
    (harness.directory / "busy.lua").write_text(source + LOOP)
    command = [*command_of(luajit), *options(mode), "busy.lua", 0.25 * SECONDS]
    judged = harness.snapshot("-F", 2999, "--", *command).where(lambda s: s.user, comm="judged")
    pattern = re.compile(rf"\[C\] main chunk run( clock| step{callees})?")
    wrong = judged.where(lambda s: is_clean(s) and not pattern.fullmatch(" ".join(lua_names(s))))
    clean = judged.where(is_clean)
    print(f"\n{case} {mode}: {clean.total} of {judged.total} clean, {wrong.total} impossible")
    assert wrong.total <= 0.01 * judged.total, wrong.commonest()
    judged.assert_claim(is_clean, 0.99, 300)


def test_a_call_that_a_trace_has_inlined_is_a_frame(harness):
    (harness.directory / "busy.lua").write_text(
        """local t = {}
        local function work(i) t[1] = i if i > 0 then t[2] = math.sin(i) ^ 1.5 end end
        local function outer(i) work(i) t[3] = i end
        function step() for i = 1, 1e5 do outer(i) end end"""
        + LOOP
    )
    judged = harness.snapshot("-F", 1999, "--", LUAJIT, "busy.lua", 0.3).where(comm="judged")

    def is_inlined(sample):
        found = [(frame.name, frame.line) for frame in lua_frames(sample)[-3:]]
        return is_clean(sample) and found == [("step", 4), ("outer", 3), ("work", 0)]

    judged.assert_share(is_inlined, 0.7, 200)


@pytest.mark.parametrize("turns", [0, 500], ids=["interpreter", "trace"])
def test_a_sleeper_has_its_frames_in_wall_time_and_in_a_dump(harness, turns):
    (harness.directory / "nap.lua").write_text(
        f"""local ffi = require("ffi") ffi.cdef("int poll(void *, long, int);")
        local times = {{[{turns}] = 9999999}}
        for i = 0, {turns} - 1 do times[i] = 0 end
        local function nap() for i = 0, {turns} do ffi.C.poll(nil, 0, times[i]) end end
        local rest = coroutine.wrap(function() nap() end)
        io.write("ready\\n") io.flush() rest()"""
    )
    process = harness.start(LUAJIT, "nap.lua")
    assert process.stdout.readline() == "ready\n"
    with open(f"/proc/{process.pid}/stat") as stat:
        wait_until(lambda: stat.seek(0) == 0 and ") S " in stat.read())
    expected = ["[C]", "main chunk", "rest", "<nap.lua:5>", "nap", *["poll"] * (not turns)]
    profile = harness.snapshot("--profile", "wall", "-p", process.pid, "-d", 0.3)
    assert profile and all(is_clean(s) and lua_names(s) == expected for s in profile)
    assert profile.label_values("service_name") == {"nap.lua"}
    dump = Dump(harness.run(LSPROFD, "dump", process.pid, "--json").stdout)
    dump.assert_whole()
    assert functions(dump.threads[process.pid], "lua") == expected[::-1]


def test_an_unknown_build_has_native_frames_and_says_so(harness):
    """It names another version."""
    program = harness.directory / "luajit"
    shutil.copy(LUAJIT, program)
    program.write_bytes(program.read_bytes().replace(b"LuaJIT 2.1.", b"LuaJIT 2.9."))
    loop = "jit.off() repeat for i = 1, 1e5 do end until os.clock() > 0.3"
    profile = harness.snapshot("-F", 999, "--", program, "-e", loop)
    assert "LuaJIT 2.9.0-beta3, a version or build that lsprofd does not know" in profile.stderr
    profile.assert_share(lambda sample: sample.is_whole and GAP in sample.user, 0.8, 100)
    assert not profile.through("main chunk")


NGINX = """
load_module {root}/usr/lib/nginx/modules/ndk_http_module.so;
load_module {root}/usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off; user root; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off; keepalive_requests 1000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
  uwsgi_temp_path .; scgi_temp_path .;
  lua_package_path "{root}/usr/share/lua/5.1/?.lua;{workloads}/?.lua";
  lua_shared_dict counts 4m;
  server {{
    listen 127.0.0.1:{port};
    location / {{ content_by_lua_block {{ require("shop").serve() }} }}
  }}
}}"""


def test_nginx(harness):
    port = free_port()
    settings = harness.directory / "nginx.conf"
    settings.write_text(NGINX.format(root=PACKAGES, workloads=WORKLOADS, port=port))
    libraries = f"LD_LIBRARY_PATH={PACKAGES}/usr/lib/x86_64-linux-gnu"
    command = [PACKAGES / "usr/sbin/nginx", "-e", "stderr", "-p", harness.directory, "-c", settings]
    server = harness.start("env", libraries, *command)

    def is_listening():
        assert server.poll() is None, server.stderr.read()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_listening)
    client = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    snapshot = harness.start_snapshot("-F", 1999, "-p", server.pid, "-d", 300)
    wait_for_sampling(snapshot.pid)
    for request in range(int(2000 * SECONDS)):
        client.request("GET", f"/?first={request * 37 % 5000}")
        assert b"costs" in client.getresponse().read()
    snapshot.terminate()
    profile = harness.finish_snapshot(snapshot).where(lambda sample: sample.user)
    whole, clean = profile.where(lambda s: s.is_whole), profile.where(lambda s: GAP not in s.user)
    print(f"\nnginx: {whole.total} whole and {clean.total} without a gap of {profile.total}")
    profile.assert_claim(lambda sample: sample.is_whole and GAP not in sample.user, 0.99, 300)
    sorting = profile.where(lambda sample: "sort" in lua_names(sample))
    sorting.assert_share(lambda s: "serve" in s.after("ngx_http_lua_run_thread"), 0.99, 5)
    assert profile.where(lambda sample: "row" in lua_names(sample)).total > 0.1 * profile.total


test_nginx.__test__ = IS_THOROUGH
