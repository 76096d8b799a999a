import os
import re
import shutil
import subprocess

import pytest

from support.builder import BUILD, LSPROFD, ROOT


@pytest.fixture(scope="session")
def version():
    return subprocess.check_output([LSPROFD, "--version"], text=True).split()[1]


@pytest.fixture(scope="session")
def deb(version):
    (path,) = BUILD.glob(f"lsprofd_{version}_*.deb")
    return path


@pytest.fixture(scope="session")
def options():
    """Every long option with its letter, if it has one, as --help lists them."""
    text = subprocess.check_output([LSPROFD, "--help"], text=True)
    pattern = r"^  (?:(-\w),|   ) (--[\w-]+)"
    found = {name: letter for letter, name in re.findall(pattern, text, re.M)}
    assert len(found) > 35 and found["--frequency"] == "-F"
    return found


@pytest.fixture(scope="session")
def make():
    """As typed by hand, with nothing of the make that runs the tests."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}

    def run(directory, *arguments):
        command = ["make", "-s", f"-j{os.cpu_count()}", "-C", directory, *arguments]
        subprocess.run(command, env=environment, check=True)

    return run


@pytest.fixture(scope="session")
def installed(workspace, make):
    """What `make install` puts in place of this build."""
    make(ROOT, "install", f"PREFIX={workspace / 'installed'}")
    return workspace / "installed"


@pytest.fixture(scope="session")
def prefix(workspace, make):
    """What `make install` leaves of a checkout that is gone. `make deb` compiles a fresh one."""
    checkout, prefix = workspace / "checkout", workspace / "prefix"
    left_out = {"build", ".git"}
    shutil.copytree(
        ROOT, checkout, ignore=lambda folder, _: left_out if folder == str(ROOT) else ()
    )
    for folder in ("generated", "objects"):
        shutil.copytree(BUILD / folder, checkout / "build" / folder)
    shutil.copy2(BUILD / "check_bpf_limits", checkout / "build")
    make(checkout, "install", f"PREFIX={prefix}")
    shutil.rmtree(checkout)
    return prefix
