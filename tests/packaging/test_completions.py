"""Asks each real shell what it would offer, with the completions that were installed."""

import os
import pty
import re
import select
import subprocess
import termios

import pytest

# Control-T lists the candidates, and then says that it has.
BASH = r"""
PS1='ready> '
source /usr/share/bash-completion/bash_completion
bind 'set completion-query-items 0'; bind 'set page-completions off'
bind -x '"\C-xd": echo LISTED'; bind '"\C-t": "\e?\C-xd"'
"""
ZSH = r"""
PS1='ready> ' LISTMAX=1000
fpath=($XDG_DATA_HOME/zsh/site-functions $fpath)
autoload compinit && compinit -u
zstyle ':completion:*' verbose no
list() { zle list-choices; zle -R; print LISTED }
zle -N list; bindkey '^T' list
"""


def read_until(terminal, marker):
    screen = b""
    while marker not in screen:
        assert select.select([terminal], [], [], 60)[0], screen
        screen += os.read(terminal, 4096)
    return screen.split(marker)[0].decode()


def listed_on_a_terminal(command, line, **options):
    terminal, its_end = pty.openpty()
    termios.tcsetwinsize(terminal, (500, 200))
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], its_end)
    with subprocess.Popen(["setsid", "--ctty", *command], **streams, **options) as shell:
        try:
            read_until(terminal, b"ready> ")
            os.write(terminal, line.encode() + b"\x14")
            screen = re.sub(r"\x1b\[[\d;?]*\w|\a", " ", read_until(terminal, b"LISTED"))
        finally:
            shell.kill()
            os.close(terminal)
            os.close(its_end)
    rows = re.split("[\r\n]", screen.partition("\n")[2])
    return [word for row in rows if "lsprofd " not in row for word in row.split()]


@pytest.fixture(scope="module", params=["bash", "zsh", "fish"])
def offered(request, installed, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / ".bashrc").write_text(BASH)
    (home / ".zshrc").write_text(ZSH)
    (home / "some-file").touch()
    (home / "some-folder").mkdir()
    (home / "systemctl").write_text("#!/bin/sh\necho 'nginx.service loaded active running Web'\n")
    (home / "systemctl").chmod(0o755)
    # Without it, fish reads every manual page in the background.
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)
    environment = {"HOME": home, "TERM": "xterm", "PATH": f"{home}:{installed}/bin:/usr/bin:/bin"}
    is_fish = request.param == "fish"
    environment["XDG_DATA_DIRS" if is_fish else "XDG_DATA_HOME"] = installed / "share"
    options = {"cwd": home, "env": environment}

    def ask(line):
        if is_fish:
            command = ["fish", "-c", "complete -C $argv[1]", line]
            rows = subprocess.check_output(command, text=True, **options).splitlines()
            words = [row.split("\t")[0] for row in rows]
        else:
            words = listed_on_a_terminal([request.param, "-i"], line, **options)
        return {word.rstrip("/").split("=")[-1] for word in words}

    return ask


def test_every_option_and_command(offered, options):
    assert offered("lsprofd --") == set(options)
    assert offered("lsprofd ") == {"top", "dump", "report", "push", "check", "status"}
    assert offered("lsprofd check --js") == {"--json"}
    assert offered("lsprofd --once --freq") == {"--frequency"}


@pytest.mark.parametrize(
    "line, expected",
    [
        ("--format ", "pprof folded flamegraph firefox top annotate callers timeline json svg"),
        ("report some", "some-file some-folder"),
        ("report --normalize some-file some-fi", "some-file"),
        ("push some-fi", "some-file"),
        ("--profile ", "cpu wall heap memory"),
        ("report --sort ", "self total"),
        ("-f fo", "folded"),
        ("--demangle=", "short full none"),
        ("--protocol ", "pyroscope ingest parca parca-grpc otlp otlp-grpc pprof"),
        ("-o some", "some-file some-folder"),
        ("--state-dir some", "some-folder"),
        ("--user roo", "root"),
        ("--exclude-unit ng", "nginx.service"),
        ("--hostname some", ""),
        ("-d 5 -- sha256su", "sha256sum"),
        ("-- cat some-fi", "some-file"),
    ],
)
def test_values(offered, line, expected):
    assert offered(f"lsprofd {line}") == set(expected.split())
