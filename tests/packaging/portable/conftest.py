import platform
import subprocess

import pytest

from support.builder import BUILD, ROOT


@pytest.fixture(scope="session")
def arch():
    return platform.machine().replace("aarch64", "arm64")


@pytest.fixture(scope="session")
def tarball(version, arch):
    return BUILD / f"lsprofd-{version}-linux-{arch}.tar.gz"


@pytest.fixture(scope="session")
def rpm(version):
    return BUILD / f"lsprofd-{version}-1.{platform.machine()}.rpm"


@pytest.fixture(scope="session")
def unpacked(workspace, tarball):
    (workspace / "unpacked").mkdir()
    subprocess.run(["tar", "-xf", tarball, "-C", workspace / "unpacked"], check=True)
    (top,) = (workspace / "unpacked").iterdir()
    assert top.name == tarball.name.removesuffix(".tar.gz")
    return top


@pytest.fixture(scope="session")
def next_rpm(workspace, tarball, version, unpacked):
    """Release 2, with another default configuration."""
    folder = workspace / "next"
    folder.mkdir()
    spec = (ROOT / "packaging/rpm/lsprofd.spec").read_text().replace("Release: 1", "Release: 2")
    spec = spec.replace("%build\n", "%build\necho '# Next release.' >>etc/lsprofd/lsprofd.conf\n")
    (folder / "next.spec").write_text(spec.replace("w9.gzdio", "w1.gzdio"))
    macros = {"_topdir": folder, "_dbpath": folder / "database", "_sourcedir": tarball.parent}
    macros |= {"lsprofd_version": version, "top": unpacked.name, "license_list": "MIT"}
    options = [f"--define={name} {value}" for name, value in macros.items()]
    subprocess.run(["rpmbuild", "--quiet", "-bb", *options, folder / "next.spec"], check=True)
    (path,) = folder.glob("RPMS/*/*.rpm")
    return path
