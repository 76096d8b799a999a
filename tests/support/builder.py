"""Compiles the workloads, each variant once."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
LSPROFD = BUILD / "lsprofd"
WORKLOADS = ROOT / "tests" / "workloads"
# "quick" runs the tests of tests/quick.txt, and "rest" all the others.
PART = os.environ.get("TEST_PART")
# Reports need no privileges, so they run under the sanitizers, except in `make test`.
REPORTER = LSPROFD if PART == "quick" else BUILD / "sanitized/lsprofd-unconfined"
SOURCES = {
    "stacks": ["stacks.c", "assembly.S"],
    "lifecycle": ["lifecycle.cc"],
    "allocations": ["allocations.cc"],
    "large_code": ["large_code.c", "code_without_cfi.S"],
    "hand_written": ["hand_written.c", "hand_written.S"],
    "fibers": ["fibers.c", "fibers.S"],
    "library_user": ["library_user.cc"],
    "templates": ["templates.cc"],
    "generated": ["generated.c", "generated.S"],
    "jit": ["jit.c", "assembly.S"],
    "remap": ["remap.c", "assembly.S"],
}


class Builder:
    def __init__(self, directory, compiler=("gcc",)):
        self.directory, self.compiler, self.built = directory, compiler, {}

    def cached(self, name, key, command, **options):
        if (name, key) not in self.built:
            path = self.directory / str(len(self.built)) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            done = subprocess.run(command(path), capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stderr
            self.built[name, key] = path
        return self.built[name, key]

    def __call__(self, name, *flags, compiler=None):
        compiler = (compiler,) if compiler else self.compiler
        sources = [WORKLOADS / source for source in SOURCES.get(name, [f"{name}.c"])]
        common = ["-O2", "-fomit-frame-pointer", "-D_GNU_SOURCE", "-pthread"]
        return self.cached(
            name, (compiler, flags), lambda out: [*compiler, *common, *sources, *flags, "-o", out]
        )

    def library(self, leaf, *flags):
        return self("library", "-shared", "-fPIC", f"-DLEAF={leaf}", *flags)

    def go(self, *flags, tool="go", folder="go", **environment):
        own = {name: value for name, value in os.environ.items() if name != "GOROOT"}
        return self.cached(
            "workload",
            (flags, tool, folder, tuple(environment.items())),
            lambda out: [tool, "build", "-buildvcs=false", *flags, "-o", out, "."],
            cwd=WORKLOADS / folder,
            env={**own, "CGO_ENABLED": "0", **environment},
        )

    def rust(self, *flags, name="words"):
        return self.cached(
            name, flags, lambda out: ["rustc", "-O", *flags, WORKLOADS / f"{name}.rs", "-o", out]
        )
