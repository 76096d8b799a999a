"""A second build, from a clone of the commit. The checkout must have no uncommitted change."""

import os
import shutil
import subprocess

import pytest

from support.builder import BUILD, ROOT

# None of these may change a byte.
ANOTHER_CALLER = {"TZ": "Asia/Tokyo", "LC_ALL": "C.UTF-8", "CFLAGS": "-O1", "CPPFLAGS": "-DOTHER"}


@pytest.fixture(scope="module")
def leftovers(workspace, arch, rpm):
    """What is built and installed from a clone that is gone."""
    clone, kept = workspace / "another" / "clone", workspace / "kept"
    changes = subprocess.check_output(["git", "status", "--porcelain"], cwd=ROOT, text=True)
    assert not changes, "commit these first"
    own = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}

    def run(*command, **more):
        subprocess.run(command, env=own | more, umask=0o077, check=True)

    run("git", "clone", "--quiet", f"file://{ROOT}", clone)
    run("make", "-s", "-C", clone, "dist", **ANOTHER_CALLER)
    run("make", "-s", "-C", clone, "rpm", **ANOTHER_CALLER)
    run("make", "-s", "-C", clone, f"-j{os.cpu_count()}", "install", f"DESTDIR={kept / 'source'}")
    for path in [*clone.glob("build/*.tar.gz"), clone / "build" / rpm.name]:
        shutil.copy(path, kept)
    run("tar", "-xf", *clone.glob(f"build/*-linux-{arch}.tar.gz"), "-C", clone)
    run(*clone.glob("lsprofd-*/install"), DESTDIR=str(kept / "tarball"))
    shutil.rmtree(clone)
    return kept


def test_the_bytes_are_the_same(leftovers):
    files = list(leftovers.glob("lsprofd-*"))
    assert len(files) == 5
    assert [f.name for f in files if f.read_bytes() != (BUILD / f.name).read_bytes()] == []


@pytest.mark.parametrize("way", ["source", "tarball"])
def test_what_was_installed_runs(leftovers, harness, build, way):
    program = leftovers / way / "usr/local/bin/lsprofd"
    profile = harness.snapshot("-F", 997, "--", build("spin"), 0.3, program=program)
    profile.assert_chain("main", "a", "b", "c")
    profile = harness.snapshot("--profile", "heap", "--", build("hoard"), program=program)
    assert profile.through("keep").sum("inuse_space") == 64 << 20
