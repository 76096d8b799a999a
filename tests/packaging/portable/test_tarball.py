"""What the tarball holds, its installer, and the check of what its files need."""

import os
import re
import subprocess
import tarfile

import pytest

from support.builder import BUILD, ROOT

CHECK_NEEDS = ROOT / "packaging/dist/check-needs"
CONFIGURATION = "etc/lsprofd/lsprofd.conf"


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def install(unpacked, stage, *arguments):
    environment = os.environ | {"DESTDIR": str(stage)}
    return subprocess.run(
        [unpacked / "install", *arguments], env=environment, umask=0o077
    ).returncode


def test_it_installs_what_make_install_does(unpacked, make, tmp_path):
    ours, makes = tmp_path / "a stage", tmp_path / "make"
    make(ROOT, "install", f"DESTDIR={makes}")
    assert install(unpacked, ours) == 0
    texts = ("usr/local/share/doc/lsprofd/", "usr/local/share/licenses/lsprofd/")
    assert {name for name in files_under(ours) if not name.startswith(texts)} == files_under(makes)
    for name in files_under(makes):
        assert (ours / name).stat().st_mode == (makes / name).stat().st_mode
        if not (makes / name).read_bytes().startswith(b"\x7fELF"):
            assert (ours / name).read_bytes() == (makes / name).read_bytes()
    assert {path.stat().st_mode & 0o777 for path in ours.rglob("*")} == {0o644, 0o755}
    assert install(unpacked, ours, "--uninstall") == 0
    assert not files_under(ours) and not list(ours.rglob("lsprofd"))


def test_a_changed_configuration_is_neither_overwritten_nor_removed(unpacked, tmp_path):
    assert install(unpacked, tmp_path) == 0
    (tmp_path / CONFIGURATION).write_text("frequency = 7\n")
    for arguments in ([], ["--uninstall"]):
        assert install(unpacked, tmp_path, *arguments) == 0
        assert (tmp_path / CONFIGURATION).read_text() == "frequency = 7\n"


def test_an_unknown_argument_installs_nothing(unpacked, tmp_path):
    assert install(unpacked, tmp_path, "--prefix=/opt") == 2 and not files_under(tmp_path)


def test_nothing_in_it_is_of_this_build(tarball, unpacked):
    with tarfile.open(tarball) as archive:
        members = archive.getmembers()
    assert len({(m.mtime, m.uid, m.gid, m.uname, m.gname) for m in members}) == 1
    assert tarball.read_bytes()[4:8] == bytes(4)
    for name in files_under(unpacked):
        assert f"{ROOT}/".encode() not in (unpacked / name).read_bytes(), name


def test_each_archive_has_its_notice_and_each_under_the_lgpl_its_source(unpacked, arch):
    folder = unpacked / "share/licenses/lsprofd"
    notices = (folder / "NOTICES").read_text()
    rows = re.findall(r"^  \S+-dev +(\S+) +(\S+) +(\S+)$", notices, re.M)
    archives = list((BUILD / "dist" / arch / "sysroot/archives").iterdir())
    assert len([row for row in rows if row[0] != "zycore-c"]) == len(archives) >= 13
    with tarfile.open(BUILD / re.search(r"\S+-sources-\S+", notices)[0]) as archive:
        sources = {name.partition("/")[2] for name in archive.getnames()}
    assert {"Makefile", "daemon/main.c", "packaging/dist/make-sysroot"} <= sources
    for source, version, licence in rows:
        assert "copyright" in (folder / f"{source}.txt").read_text().lower()
        assert "GPL" not in licence or f"libraries/{source}_{version}.dsc" in sources
    assert {"LICENSE", "LGPL-2.1", "LGPL-3", "GPL-3"} <= files_under(folder)


@pytest.mark.parametrize(
    ("source", "flags", "need"),
    [
        ("int gettid(void); int f(void) { return gettid(); }", [], "GLIBC_2.30"),
        ("int f;", ["-Wl,--no-as-needed", "-lz"], "libz.so.1"),
        ("int f;", ["-Wl,-rpath,/opt"], "the folders [/opt]"),
    ],
)
def test_the_build_refuses_a_file_that_needs_more(unpacked, tmp_path, source, flags, need):
    good, bad = unpacked / "bin/lsprofd", tmp_path / "bad.so"
    command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", bad, *flags]
    subprocess.run(command, input=source, text=True, check=True)
    done = subprocess.run([CHECK_NEEDS, "2.17", bad, good], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr == f"{bad} needs {need}, and may need only glibc 2.17\n"


def test_the_stand_ins_for_new_functions_agree_with_this_glibc(tmp_path):
    judge, stand_ins = (
        ROOT / "tests/packaging/portable/new_calls.c",
        ROOT / "packaging/dist/old_glibc.c",
    )
    outputs = []
    for sources in ([judge], [judge, stand_ins]):
        flags = ["-O2", "-D_GNU_SOURCE", "-D_FORTIFY_SOURCE=2", "-o", tmp_path / "calls"]
        subprocess.run(["gcc", *flags, *sources, "-lseccomp"], check=True)
        outputs.append(subprocess.check_output([tmp_path / "calls"], text=True))
    assert outputs[0] == outputs[1] and outputs[0].count("open from 3: 3 4\n") == 2
