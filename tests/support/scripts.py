"""Commands that keep an interpreter busy for that many CPU seconds."""

import shlex

from support.builder import WORKLOADS

PYTHON = """
import json, re, sys, time
while time.process_time() < float(sys.argv[1]):
    text = json.dumps([{"n": i, "s": str(i) * 3} for i in range(5000)])
    sorted(re.findall(r"\\d+", text), key=int), json.loads(text)
"""
RUBY = """
while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < ARGV[0].to_f
  words = (1..5000).map { |i| "word#{i * i % 997}" }
  words.group_by(&:length).values.map(&:sort).inspect.scan(/\\d+/)
end
"""
NODE = """
const fibonacci = n => n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
while (process.cpuUsage().user < 1e6 * process.argv[1]) fibonacci(30);
"""


def python(seconds):
    return ["/usr/bin/python3", "-c", PYTHON, seconds]


def ruby(seconds):
    return ["ruby", "-e", RUBY, seconds]


def node(seconds, *options):
    return ["node", *options, "-e", NODE, seconds]


def compilers(directory):
    """A shell script that runs node, rustc and clang at once, and leaves nothing behind."""
    runtime = shlex.join(map(str, node(3, "--perf-basic-prof", "--no-logfile-per-isolate")))
    return f"""
        cd {directory}
        {runtime} & runtime=$!
        rustc -O -g {WORKLOADS}/words.rs -o words &
        clang++ -O2 -g -std=c++17 -c {WORKLOADS}/library_user.cc
        wait
        sleep 0.5
        rm /tmp/perf-$runtime.map
    """
