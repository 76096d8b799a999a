""".NET, judged by its own stack traces. Run with -s for figures."""

import json
import os
import re
import shutil
import subprocess

import pytest

from support.builder import LSPROFD, WORKLOADS
from support.dotnet import DOTNETS, QUIET, SCENARIOS, Traces, dotnet_frames, is_burning, is_named

pytestmark = pytest.mark.skipif(not DOTNETS, reason="RUNTIMES has no .NET")
each_dotnet = pytest.mark.parametrize("dotnet", DOTNETS, ids=lambda each: each.name)
BURN = "Shop.Frames.Burn"
# `make test-runtimes` sets PEERS. It runs longer, and has the real programs.
IS_THOROUGH = bool(os.environ.get("PEERS"))
SECONDS = 1 if IS_THOROUGH else 0.15


@pytest.fixture(autouse=True)
def quiet(monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)


def frames(build, debug="portable"):
    return DOTNETS[0].compile(build, "Frames", debug)


def copy_of(harness, assembly):
    return shutil.copytree(assembly.parent, harness.directory / "app") / assembly.name


def judge(harness, dotnet, assembly, *arguments):
    profile = harness.snapshot("--no-kernel", "--", dotnet.path, assembly, *arguments)
    traces = Traces(profile.stdout)
    judged = traces.judge(profile)
    right = judged.where(traces.is_right).total
    lacking = judged.where(lambda s: any(f.file and not f.line for f in dotnet_frames(s))).total
    print(f"\n{dotnet.name}: of {judged.total}, {right} are right and {lacking} lack a line")
    return judged


@each_dotnet
def test_frames_and_lines_are_those_of_its_traces(harness, build, dotnet):
    judged = judge(harness, dotnet, frames(build), SECONDS, *SCENARIOS)
    seen = {name.removeprefix("Shop.Frames.") for sample in judged for name in sample.user}
    assert seen >= {"Till..ctor", "Till.計算", "PriceAsync", "Prices", "Late`1..cctor", "Made"}
    assert seen >= {"Handlers", "System.Collections.Generic.List`1.ForEach"}
    assert max(sample.user.count("Shop.Frames.Descend") for sample in judged) == 301

    # The C function stands between the method that called it and what it calls back.
    judged.through("Shop.Frames.Compare").assert_share(
        lambda s: re.search(r"Frames\.Native .*qsort.* Shop.Frames.Compare", " ".join(s.user)),
        1,
        10,
    )


@each_dotnet
def test_optimised_code_and_a_pdb_in_the_assembly(harness, build, dotnet, monkeypatch):
    monkeypatch.setenv("DOTNET_TieredCompilation", "0")
    judged = judge(harness, dotnet, frames(build, "embedded"), 0.25, "methods", "calls", "handlers")
    assert {frame.file for frame in judged.frames(BURN)} == {str(WORKLOADS / "Frames.cs")}


def test_the_pdb_of_another_build_gives_no_lines(harness, build):
    assembly = copy_of(harness, frames(build))
    pdb = bytearray(assembly.with_suffix(".pdb").read_bytes())
    header = pdb.index(b"#Pdb") - 8
    pdb[int.from_bytes(pdb[header : header + 4], "little")] ^= 1
    assembly.with_suffix(".pdb").write_bytes(pdb)
    profile = harness.snapshot("--", DOTNETS[-1].path, assembly, 0.1, "methods")
    assert {(frame.file, frame.line) for frame in profile.frames(BURN)} == {("", 0)}


def test_an_assembly_that_was_replaced_gives_tokens_and_no_wrong_name(harness, build):
    assembly = copy_of(harness, frames(build))
    app = harness.start(DOTNETS[-1].path, assembly, 600, "methods", stdout=subprocess.PIPE)
    app.stdout.readline()
    assembly.unlink()
    shutil.copy(frames(build, "embedded"), assembly)
    # Without -deterministic a stamp is the time in seconds, which two builds may share.
    image = bytearray(assembly.read_bytes())
    image[image.index(b"PE\0\0") + 11] ^= 1
    assembly.write_bytes(image)
    profile = harness.snapshot("-d", 0.3, "-p", app.pid)
    assert not profile.where(is_burning)
    assert profile.where(lambda s: s.is_whole and "Frames.dll!0x0600" in " ".join(s.user))


@each_dotnet
def test_sleepers_in_wall_time_a_dump_and_a_check(harness, build, dotnet):
    app = harness.start(dotnet.path, frames(build), 600, "waits", stdout=subprocess.PIPE)
    app.stdout.readline()
    profile = harness.snapshot("--profile", "wall", "-d", 0.5, "-p", app.pid)
    for labels, function in [
        ({"tid": app.pid, "wait": "timer"}, "Shop.Frames.Main"),
        ({"thread_name": "locked", "wait": "lock"}, "Shop.Frames.<>c__Display"),
        ({"thread_name": "idle", "wait": "condition"}, "System.Threading.SemaphoreSlim.Wait"),
    ]:
        waits = profile.where(lambda sample: sample.is_whole, **labels)
        assert function in " ".join(name for s in waits for name in s.user), profile.commonest()

    dump = harness.run(LSPROFD, "dump", app.pid).stdout
    assert f"(.NET {dotnet.name.split('-')[1]}.0)" in dump and "truncated" not in dump
    assert re.search(r"Shop.Frames.Waits .*Frames.cs:\d+", dump), dump
    assert dump.index('"locked"') < dump.index('".NET Finalizer"'), dump
    busy, _, idle = harness.run(LSPROFD, "report", profile.path).stdout.partition("  IDLE\n")
    assert "lock in " in busy and "pipe in " in idle and "pipe in " not in busy, busy
    check = harness.run(LSPROFD, "check", "--json", "-p", app.pid).stdout
    files = json.loads(check)["processes"][0]["files"]
    assert ".NET" in check and not [file for file in files if "problem" in file]


def test_an_unknown_version_has_native_frames(harness, build):
    library, later = DOTNETS[-1].file("shared/*/*/libcoreclr.so"), harness.directory / "later"
    later.write_bytes(re.sub(rb"(@\(#\)Version )\d", rb"\g<1>7", library.read_bytes()))
    script = f'mount --bind {later} {library}; exec "$@"'
    app = [DOTNETS[-1].path, frames(build), 0.2, "methods"]
    profile = harness.snapshot("--", "unshare", "--mount", "sh", "-ec", script, "sh", *app)
    assert len(re.findall(r"is \.NET 7\S+ a version .* does not know", profile.stderr)) == 1
    assert profile.through("[jit]") and not profile.where(dotnet_frames)


def assert_whole_and_named(name, profile):
    samples = profile.where(lambda sample: sample.user)
    whole, named = samples.where(lambda s: s.is_whole).total, samples.where(is_named).total
    print(f"\n{name}: of {samples.total}, {whole} are whole and {named} are named")
    samples.assert_whole()
    samples.assert_share(is_named, 0.99)


if IS_THOROUGH:

    @each_dotnet
    def test_the_compiler(harness, dotnet):
        text = (WORKLOADS / "Frames.cs").read_text().replace("void Main", "void Start")
        sources = [harness.directory / f"{number}.cs" for number in range(100)]
        for source in sources:
            source.write_text(text.replace("namespace Shop", f"namespace Shop{source.stem}"))
        options = ["-target:library", f"-out:{harness.directory}/all.dll"]
        profile = harness.snapshot("--", *dotnet.compiler(*options, *sources))
        assert_whole_and_named(f"csc on {dotnet.name}", profile)
        assert profile.through("Microsoft.CodeAnalysis.CSharp.MethodCompiler.CompileMethod")

    @each_dotnet
    def test_a_service(harness, build, dotnet):
        service = DOTNETS[0].compile(build, "Service", framework="Microsoft.AspNetCore.App")
        profile = harness.snapshot("--", dotnet.path, service, 8)
        assert_whole_and_named(f"ASP.NET on {dotnet.name}", profile)
        assert any(frame.line for frame in profile.frames("Shop.PricesAsync"))
