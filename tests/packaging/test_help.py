"""--help and docs/reference.md against what the program accepts. These need no root."""

import re
import shlex
import subprocess

import pytest

from support.builder import BUILD, LSPROFD, ROOT

REFERENCE = (ROOT / "docs/reference.md").read_text()
COMMANDS = {"daemon": [], "snapshot": ["--once"]} | {
    name: [name] for name in ("top", "dump", "report", "push", "check", "status")
}
OPTION_ROW = r"^\| (?:`-\w`, )?`--([\w-]+)( \S+)?` \|.*\| ([a-z, ]+) \|(?: `(\S+)`)? \|$"
ROWS = [
    {"name": name, "value": value, "commands": commands.split(", "), "key": key}
    for name, value, commands, key in re.findall(OPTION_ROW, REFERENCE, re.M)
]


def run(*arguments):
    return subprocess.run([LSPROFD, *arguments], capture_output=True, text=True, timeout=30)


def is_accepted(arguments):
    """Nothing starts: the added options clash, which is found right after the syntax."""
    at = arguments.index("--") if "--" in arguments else len(arguments)
    done = run(*arguments[:at], "--no-config", "--config", "none", *arguments[at:])
    return "--no-config contradicts --config" in done.stderr or done.returncode == 0


def test_the_reference_is_not_stale():
    with open(ROOT / "packaging/reference.md.in") as template:
        made = subprocess.check_output([BUILD / "share/generate", "markdown"], stdin=template)
    assert made.decode() == REFERENCE, "run `make reference`"


def test_the_reference_has_every_option_of_the_help(options):
    assert [f"--{row['name']}" for row in ROWS] == list(options)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_takes_the_options_that_the_reference_gives_it(command):
    for row in ROWS:
        if command == "daemon" and row["name"] in ("once", "duration", "output"):
            continue  # They make it a snapshot.
        arguments = [*COMMANDS[command], f"--{row['name']}", *(["1"] if row["value"] else [])]
        assert is_accepted(arguments) == (command in row["commands"]), arguments


def test_the_keys_of_the_reference_are_those_of_the_configuration(tmp_path):
    path = tmp_path / "lsprofd.conf"
    for row in ROWS:
        path.write_text(f"{row['key'] or row['name']} =\n")
        done = run("check", "--config-only", "--config", path)
        if row["key"]:
            assert done.returncode == 0, done.stderr
        else:
            assert "is only for the command line" in done.stderr, row


@pytest.mark.parametrize(
    "command", ["snapshot", "top", "dump", "report", "push", "check", "status"]
)
def test_each_command_has_a_shorter_help_with_its_own_options(command):
    text = run(*COMMANDS[command], "--help").stdout
    assert text.startswith(f"Usage: lsprofd {COMMANDS[command][0]} ") and "\nExamples:\n" in text
    own = [row for row in ROWS if command in row["commands"]]
    if command == "check":
        own = [row for row in own if not row["key"]]
    assert re.findall(r"^  (?:-\w,|   ) --([\w-]+)", text, re.M) == [row["name"] for row in own]
    assert max(map(len, text.splitlines())) <= 100


def test_every_example_is_well_formed():
    examples = re.findall(r"^(?:sudo )?lsprofd (.*)", REFERENCE, re.M)
    shown = re.findall(r"^  (?:sudo )?lsprofd (.*)", run("--help").stdout, re.M)
    assert len(shown) == len(COMMANDS) and set(shown) < set(examples)
    assert [line for line in examples if not is_accepted(shlex.split(line))] == []


def test_every_link_of_the_reference_leads_somewhere():
    links = re.findall(r"\]\(([^)#]+)(?:#([^)]+))?\)", REFERENCE)
    assert links
    for page, anchor in links:
        headings = re.findall(r"^#+ (.*)", (ROOT / "docs" / page).read_text(), re.M)
        anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
        assert not anchor or anchor in anchors, (page, anchor)
