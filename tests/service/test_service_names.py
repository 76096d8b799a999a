"""The names that programs publish, were started by, or have from their scripts."""

import gzip
import re
import shutil
from pathlib import Path

import pytest
from test_labels import CONTAINERD, CRI_BUNDLE, ID, node  # noqa: F401

from support.builder import ROOT
from support.harness import shell, wait_until
from support.made import field

PYTHON = "/usr/bin/python3"
# Each says when it has begun, and then takes CPU time until its input ends. It works for about as
# long as it sleeps, so that a short snapshot is sure to have samples of it.
PYTHON_LOOP = """
import select, sys
print(flush=True)
while not select.select([0], [], [], 0.002)[0]: sum(range(300000))
"""
PERL_LOOP = (
    "$| = 1; print qq(\\n); for (;;) { select undef, undef, undef, 0.002; $x++ for 1..100000 }"
)
NODE_LOOP = "console.log(); setInterval(() => { for (let i = 0; i < 5e6; i++); }, 2)"
FILES = {
    "mail.py": PYTHON_LOOP,
    "billing/main.py": PYTHON_LOOP,
    "billing/moved/main.py": f"import os; os.chdir('../hunter2')\n{PYTHON_LOOP}",
    "billing/hunter2/other": "",
    "direct": f"#!{PYTHON}\n{PYTHON_LOOP}",
    "by-env": f"#!/usr/bin/env perl\n{PERL_LOOP}",
    "titled": f"#!/usr/bin/perl\n$0 = 'worker hunter2'; {PERL_LOOP}",
    "titled.pl": f"$0 = 'perl hunter2'; {PERL_LOOP}",
    "shop/index.js": NODE_LOOP,
}
# The command, and the name that it has if it is older than lsprofd.
COMMANDS = {
    f"exec {PYTHON} -X hunter2 mail.py hunter2": "mail.py",
    f"exec -a hunter2 {PYTHON} -um mail hunter2": "mail",
    f"exec {PYTHON} {'-Xhunter2 ' * 300} mail.py": "mail.py",
    f"cd billing; exec {PYTHON} main.py": "billing/main.py",
    f"cd billing/moved; exec {PYTHON} main.py": "main.py",
    f"exec {PYTHON} -c 'import mail # hunter2' hunter2": "python3",
    "exec ./direct hunter2": "direct",
    "exec ./by-env hunter2": "by-env",
    "exec ./titled hunter2": "titled",
    "exec perl titled.pl hunter2": "perl",
    "exec node --title=hunter2 shop/index.js": "node",
    "exec node --stack-size=900 shop/index.js hunter2": "shop/index.js",
    "echo; exec -a hunter2 ./link 600 0.1": "link",
    "echo; exec ./a-link-with-a-long-name 600 0.1": "a-link-with-a-long-name",
}


@pytest.fixture
def programs(harness, build):
    for name, text in FILES.items():
        path = harness.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    for name in ("link", "a-link-with-a-long-name"):
        (harness.directory / name).symlink_to(build("spin"))


def start_all(harness, commands):
    processes = [harness.start("bash", "-c", command) for command in commands]
    for process in processes:
        assert process.stdout.readline() == "\n", process.stderr.read()
        wait_until(lambda p=process: Path(f"/proc/{p.pid}/comm").read_text() != "bash\n")
    return [process.pid for process in processes]


def selecting(pids):
    return "-p", ",".join(map(str, pids))


@pytest.mark.parametrize("kind", ["cpu", "wall"])
def test_running_programs_are_named_and_their_arguments_go_nowhere(harness, programs, kind):
    pids = start_all(harness, COMMANDS)
    profile = harness.snapshot(*selecting(pids), "--profile", kind, "-F", 997, "-d", 1)
    found = [profile.where(pid=pid).label_values("service_name") for pid in pids]
    assert found == [{name} for name in COMMANDS.values()]
    # A title is also the process's comm, which is a label of its own.
    stored = gzip.decompress(profile.path.read_bytes())
    assert b"hunter2" not in re.sub(rb"(worker |perl |\x07)hunter2", b"", stored)


def test_commands_of_milliseconds_have_one_name_each(harness, programs):
    """lsprofd reads nothing of them from /proc in time."""
    (harness.directory / "count.sh").write_text("i=0; while [ $i -lt 2000 ]; do i=$((i+1)); done")
    script = "for i in $(seq 60); do ./link 0.002; dash count.sh hunter2; done"
    profile = harness.snapshot("-F", 997, "--", "bash", "-c", script)
    assert profile.through("c").total > 50
    assert profile.through("c").label_values("service_name") == {"link"}
    counting = profile.where(lambda s: len(s.user) > 3, comm="dash")
    assert counting.total > 50 and counting.label_values("service_name") == {"count.sh"}
    assert profile.label_values("service_name") <= {
        "bash",
        "seq",
        "link",
        "dash",
        "count.sh",
        "lsprofd",
    }


def test_a_program_that_runs_itself_again_is_not_called_exe(harness):
    script = "import os; os.execv('/proc/self/exe', ['x', '-c', 'sum(range(10**7))'])"
    profile = harness.snapshot("--", PYTHON, "-c", script).where(comm="exe")
    assert profile.label_values("service_name") == {Path(PYTHON).resolve().name}


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("--service mail.py --service link", {"mail.py", "link"}),
        ("--service python3.*", {"mail.py", "direct"}),
        ("--exclude-service spin --exclude-service direct", {"mail.py"}),
    ],
)
def test_a_program_is_selected_by_its_new_name_and_its_old(harness, programs, selection, expected):
    setup = f"""mkfifo never; exec 3<>never
        {PYTHON} mail.py <&3 >one & ./direct <&3 >two & ./link 600 0.1 &
        until [ -s one ] && [ -s two ]; do sleep 0.01; done"""
    profile = harness.snapshot_in_namespace(setup, "-F", 499, "-d", 0.5, *selection.split())
    assert profile.label_values("service_name") - {"lsprofd", None} == expected


def test_a_script_whose_name_is_lost_cannot_evade_an_exclusion(harness, programs):
    commands = ["exec perl titled.pl", f"cd billing/moved; exec {PYTHON} main.py"]
    *lost, other = start_all(harness, [*commands, f"exec {PYTHON} mail.py"])
    exclusions = ["--exclude-service", "titled.pl", "--exclude-service", "moved/main.py"]
    profile = harness.snapshot(*selecting([*lost, other]), "-F", 997, "-d", 1, *exclusions)
    assert profile.label_values("comm") == {"python3", "[withheld]"}
    assert profile.where(comm="python3").label_values("service_name") == {"mail.py"}


def test_the_children_of_a_chosen_script_are_chosen(harness, programs):
    (harness.directory / "job.sh").write_text("./link 600 0.1 & : >begun; wait")
    setup = (
        "sh job.sh & ./a-link-with-a-long-name 600 0.1 & until [ -e begun ]; do sleep 0.01; done"
    )
    profile = harness.snapshot_in_namespace(setup, "-F", 499, "-d", 0.5, "--service", "job.sh")
    assert profile.through("c").label_values("service_name") == {"link"}


@pytest.fixture
def publishing(harness, build):
    """Gives a command that lets each number of seconds pass, and publishes each name."""
    shutil.copy(build("publisher"), harness.directory)

    def context(name):
        pairs = [(b"service.version", b"1"), (b"service.name", name.encode())]
        resource = b"".join(field(1, field(1, k) + field(2, field(1, v))) for k, v in pairs)
        path = harness.directory / f"context{len(list(harness.directory.glob('context*')))}"
        path.write_bytes(field(1, resource))
        return path

    return lambda *steps: shell(
        "./publisher", *(context(s) if isinstance(s, str) else s for s in steps)
    )


def start_publishers(harness, commands):
    pids = start_all(harness, [f"echo; exec {command}" for command in commands])
    wait_until(lambda: all("OTEL_CTX" in Path(f"/proc/{pid}/maps").read_text() for pid in pids))
    return pids


def test_a_published_name_holds_from_the_first_sample(harness, publishing):
    names = {
        "checkout": "checkout",
        "unknown_service": "publisher",
        "unknown_service:java": "publisher",
        "": "publisher",
        "a\0b": "publisher",
        "x" * 256: "publisher",
        "a\n\x1b[2J": "a\ufffd\ufffd[2J",
    }
    pids = start_publishers(harness, [publishing(0, name, 600) for name in names])
    profile = harness.snapshot(*selecting(pids), "-F", 199, "-d", 0.5)
    found = [profile.where(pid=pid).label_values("service_name") for pid in pids]
    assert found == [{name} for name in names.values()]
    unread = harness.snapshot("-p", pids[0], "-F", 199, "-d", 0.5, "--no-program-labels")
    assert unread.label_values("service_name") == {"publisher"}


def last_names(profile):
    """The name of each process's last sample."""
    samples = sorted(profile.through("late"), key=lambda sample: sample.labels["timestamp"])
    return sorted({s.labels["pid"]: s.labels["service_name"] for s in samples}.values())


def test_a_name_is_found_when_it_comes_late_and_then_stays(harness, publishing):
    commands = [
        publishing(0.7, "slow", 3),
        publishing(0, "unknown_service", 0.7, "settled", 3),
        publishing(0, "first", 2, "second", 1.7),
    ]
    script = " & ".join([*commands, "wait"])
    profile = harness.snapshot("-F", 97, "--timestamps", "--", "sh", "-c", script)
    assert last_names(profile) == ["first", "settled", "slow"]


def test_a_name_that_comes_late_can_be_selected(harness, publishing):
    """By then the kernel side drops the samples of the process."""
    setup = f"{publishing(2.5, 'slow', 600)} & {publishing(0, 'other', 600)} &"
    profile = harness.snapshot_in_namespace(setup, "-F", 97, "-d", 8, "--service", "slow")
    assert profile.label_values("service_name") == {"slow"} and profile.through("late")
    # early() has about 80 samples. Its last few may still be waiting when a look finds the name.
    assert profile.through("early").total < 25


RULES = """
    [rule]
    match-service = api
    service = {service}-{instance}
"""


def changelog_rule():
    (rule,) = re.findall(r"`\[rule\]` with `(service = .*?)`", (ROOT / "CHANGELOG.md").read_text())
    return f"[rule]\n{rule}\n"


@pytest.mark.parametrize(
    ("options", "configuration", "expected"),
    [
        ("", "", {"cart", "orders", "free", "link", "mail.py"}),
        (
            "",
            changelog_rule(),
            {"shop/app", "api", "publisher", "spin", Path(PYTHON).resolve().name},
        ),
        ("--service shop/app --service orders", "", {"cart", "orders"}),
        (
            "--exclude-service shop/* --exclude-service api --exclude-service free",
            "",
            {"link", "mail.py"},
        ),
        ("--service *-blue", RULES, {"orders-blue"}),
        ("--exclude-service api-blue", RULES, {"cart", "free", "link", "mail.py"}),
        (
            "--exclude-service mail.py --exclude-service link --exclude-service cart",
            changelog_rule(),
            {"api", "publisher"},
        ),
    ],
    ids=["order", "old names", "choice", "exclusion", "rule", "exclusion by a rule", "renamed"],
)
def test_a_published_name_wins_but_escapes_nothing(
    harness,
    node,  # noqa: F811
    programs,
    publishing,
    options,
    configuration,
    expected,
):
    node.write({f"{CONTAINERD}/k8s.io/{ID}/config.json": CRI_BUNDLE})
    for cgroup, name in [(f"kubepods/{ID}", "cart"), ("api@blue.service", "orders"), ("a", "free")]:
        node.start(cgroup, publishing(0, name, 600))
        node.script.append("until grep -q OTEL_CTX /proc/$!/maps; do sleep 0.01; done")
    node.script.append("mkfifo never")
    node.start("a", f"{PYTHON} mail.py <>never >begun")
    node.start("a", "./link 600 0.1")
    node.script.append("until [ -s begun ] && grep -q link /proc/$!/comm; do sleep 0.01; done")
    (harness.directory / "c").write_text(configuration)
    profile = harness.snapshot_in_namespace(
        "\n".join(node.script), "-c", "c", "-F", 499, "-d", 0.5, *options.split()
    )
    assert profile.label_values("service_name") - {"lsprofd", None} == expected
