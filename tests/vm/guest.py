"""Boots one of Debian's kernels under QEMU, without a network, and brings back what init wrote."""

import base64
import compileall
import functools
import io
import os
import platform
import py_compile
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from support import java, profiles
from support.builder import BUILD, WORKLOADS, Builder
from support.emulator import emulator
from support.harness import counters
from support.kinds import HEAP_LIBRARY
from support.php import MACHINES_PHP, MODES, Php

NATIVE = {"aarch64": "arm64"}.get(platform.machine(), platform.machine())
# `make test-dist` runs the guests with the program of the tarball.
IS_PORTABLE = bool(os.environ.get("PORTABLE"))
TRIPLES = {"x86_64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
# The board, the processor to emulate, and the console.
MACHINES = {
    "x86_64": ("pc", "qemu64", "ttyS0"),
    # This processor signs pointers, by an algorithm that is quick to emulate.
    "arm64": ("virt,gic-version=max", "max,pauth-impdef=on,sve=off", "ttyAMA0"),
}
# The files' names of the runtimes whose samplers the guests only load.
LOADED_RUNTIMES = ["coreclr.so", "perl", "beam.smp", "luajit"]
TOOLS = ["settle", "write_ram_disk", "sleep", "taskset", "realtime", "insmod", "rmmod"]
CXX_LIBRARIES = ["-l:libstdc++.a", "-lgcc_s", "-lm"]


def has_kvm():
    """A machine can have the device without the processor's support, and x86 shows which."""
    flags = Path("/proc/cpuinfo").read_text().split()
    is_supported = NATIVE != "x86_64" or "vmx" in flags or "svm" in flags
    return is_supported and os.access("/dev/kvm", os.R_OK | os.W_OK)


def root_of(arch):
    return Path("/") if arch == NATIVE else BUILD / "packages" / f"root-{arch}"


def compiler_for(arch, root):
    cross = [f"--target={TRIPLES[arch]}", f"--sysroot={root}", "-fuse-ld=lld"]
    cross.append("-Wno-unused-command-line-argument")
    signing = ["-mbranch-protection=pac-ret+leaf"] if arch == "arm64" else []
    return ("gcc", *signing) if arch == NATIVE else ("clang", *cross, *signing)


def programs_for(arch, root, directory):
    product, compiler = BUILD if arch == NATIVE else BUILD / arch, compiler_for(arch, root)
    build = Builder(directory, compiler)
    go = {"GOARCH": arch.replace("x86_64", "amd64"), "CGO_ENABLED": "1", "CC": " ".join(compiler)}
    busybox = BUILD / "packages/busybox" if arch == NATIVE else root
    programs = {
        name: build(name) for name in ("spin", "stacks", "processes", "host", "hanging_mount")
    }
    programs["inlined"] = build("inlined", "-g")
    programs["bpf_programs"] = build("bpf_programs")
    programs["fibers"] = build("fibers")
    programs["locks"] = build("locks")
    programs["touches"] = build("touches")
    programs["waits"] = build("waits")
    programs["glutton"] = build("glutton")
    programs["reasons"] = build("reasons")
    programs["allocations"] = build("allocations", "-rdynamic", "-fno-builtin", *CXX_LIBRARIES)
    programs["unprepared"] = build("unprepared", "-fno-builtin", "-DREST_RATIO=0")
    programs["requests"] = build("requests")
    programs["context.so"] = build("context", "-shared", "-fPIC", "-DLARGE")
    programs["go_requests"] = build.go(folder="go_requests", **go)
    shipped = BUILD / "dist" / arch if IS_PORTABLE else product
    programs[HEAP_LIBRARY.name] = shipped / HEAP_LIBRARY.name
    source = Path(__file__).with_name("tools.c")
    programs["tools"] = build.cached(
        "tools", (), lambda out: [*compiler, "-O2", "-D_GNU_SOURCE", source, "-o", out]
    )
    if IS_PORTABLE:
        receiver = source.parents[1] / "packaging/receiver.c"
        programs["receiver"] = build.cached(
            "receiver", (), lambda out: [*compiler, receiver, "-o", out]
        )
    programs["spin-static"] = build("spin", "-static")
    programs["go"] = build.go(**go)
    programs["lsprofd"] = shipped / "lsprofd"
    programs["busybox"] = next(busybox.glob("**/bin/busybox"))
    programs["dash"] = next(filter(Path.exists, (root / "bin/dash", root / "usr/bin/dash")))
    programs |= {name: root / "usr/bin" / name for name in ("python3", "ruby")}
    if arch == NATIVE:
        programs["lsprofd-new-clang"] = product / "lsprofd-new-clang"
    else:
        # The native judges run on the host.
        programs |= {name: product / "judges" / name for name in ("single_step", "compare_cfi")}
        programs["lifecycle"] = build("lifecycle", *CXX_LIBRARIES)
    return programs


def libraries_copy(program, root, arch, image):
    text = subprocess.check_output(["llvm-readelf", "-d", "-l", program], text=True)
    loaders = re.findall(r"program interpreter: /(.*)\]", text)
    for path in loaders + [f"lib/{name}" for name in re.findall(r"NEEDED.*\[(.*)\]", text)]:
        library_copy(path, root, arch, image)


def library_copy(path, root, arch, image):
    """Packages that were unpacked for this machine lack what it has installed."""
    if not (image / path).exists():
        (image / path).parent.mkdir(exist_ok=True)
        folders = [top / place for top in (root, root_of(arch)) for place in ("lib", "usr/lib")]
        places = (folder / TRIPLES[arch] / Path(path).name for folder in folders)
        libraries_copy(
            shutil.copy(next(filter(Path.exists, places)), image / path), root, arch, image
        )


def python_library_copy(root, image):
    """The modules that frames.py imports, compiled if this Python is of the same version."""
    library = max(root.glob("usr/lib/python3.*/os.py")).parent
    script = "import sys, os, traceback; print(*{name.split('.')[0] for name in sys.modules})"
    target = image / "usr/lib" / library.name
    (target / "lib-dynload").mkdir(parents=True)
    for name in subprocess.check_output([sys.executable, "-S", "-c", script], text=True).split():
        if (library / name / "__init__.py").exists():
            shutil.copytree(library / name, target / name, ignore=lambda *_: ["__pycache__"])
        elif (library / f"{name}.py").exists():
            shutil.copy(library / f"{name}.py", target)
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(target, quiet=2, invalidation_mode=mode, rx=re.compile("/(cp|mac|iso)"))


def archive_of(directory):
    command = "find . | cpio --quiet -o -H newc"
    return subprocess.check_output(command, shell=True, cwd=directory)


@functools.cache
def programs_archive(arch, directory):
    root, image = root_of(arch), directory / "image"
    (image / "bin").mkdir(parents=True)
    for name, program in programs_for(arch, root, directory).items():
        libraries_copy(shutil.copy(program, image / "bin" / name), root, arch, image)
    for name in ("libstdc++.so.6", "libcrypto.so.3", "libcurl.so.4", "libmicrohttpd.so.12"):
        library_copy(f"lib/{name}", root, arch, image)
    python_library_copy(root, image)
    for name in ("frames.py", "frames.rb"):
        shutil.copy(WORKLOADS / name, image)
    (image / "runtime-names").write_text("".join(f"{name}\n" for name in LOADED_RUNTIMES))
    (image / "bin/sh").symlink_to("busybox")
    shutil.copy(Path(__file__).with_name("init"), image)
    for name in TOOLS:
        (image / "bin" / name).symlink_to("tools")
    return archive_of(image)


def java_archive(arch, directory):
    """As little of a JVM as runs Frames.java, in /java."""
    root, image = root_of(arch), directory / "image"
    found = root.glob("usr/lib/jvm/*/bin/java")
    home = (java.MACHINES_JVM.path if arch == NATIVE else next(found)).resolve().parents[1]
    build = Builder(directory, compiler_for(arch, root))
    shutil.copytree(java.classes(build), image / "java/classes")
    shutil.copy(build("jni", "-shared", "-fPIC"), image / "java/jni.so")
    libraries = [f"lib/lib{name}.so" for name in ("jli", "java", "jimage", "nio", "net")]
    for name in ("bin/java", "lib/modules", "lib/server/libjvm.so", *libraries):
        (image / "java" / name).parent.mkdir(exist_ok=True)
        shutil.copy(home / name, image / "java" / name)
    for archive in home.glob("lib/server/classes.jsa"):
        shutil.copy(archive, image / "java/lib/server")
    (image / "java/lib/jvm.cfg").write_text("-server KNOWN\n")
    (image / "java/options").write_text(" ".join(java.TELLS_ALL))
    return archive_of(image)


def php_archive(arch, directory):
    """PHP with opcache. Libraries that the image has already are left out."""
    php = MACHINES_PHP if arch == NATIVE else Php("php", BUILD / f"packages/php-{arch}")
    image, known = directory / "php", directory / "image/lib"
    (image / "bin").mkdir(parents=True)
    libraries_copy(shutil.copy(php.path, image / "bin/php"), php.root, arch, image)
    for library in known.iterdir():
        (image / "lib" / library.name).unlink(missing_ok=True)
    shutil.copy(php.file("usr/lib/php/*/opcache.so"), image)
    shutil.copy(WORKLOADS / "frames.php", image)
    common = ["zend_extension=/opcache.so", "opcache.lockfile_path=/", "display_errors=0"]
    for mode in ("plain", "tracing"):
        (image / f"{mode}.ini").write_text("\n".join(common + MODES[mode]))
    return archive_of(image)


def node_archive(arch, directory):
    """Debian's Node.js, which is stripped, with the modules that it keeps outside its file."""
    root, image = BUILD / f"packages/node-{arch}", directory / "node"
    (image / "bin").mkdir(parents=True)
    libraries_copy(shutil.copy(root / "usr/bin/node", image / "bin"), root, arch, image)
    for library in (directory / "image/lib").iterdir():
        (image / "lib" / library.name).unlink(missing_ok=True)
    for name in ("cjs-module-lexer", "undici", "acorn", "acorn-walk"):
        place = Path("usr/share/nodejs", name)
        shutil.copytree(root / place, image / place, ignore_dangling_symlinks=True)
    shutil.copy(WORKLOADS / "frames.js", image)
    return archive_of(image)


def initramfs(name, arch, situations, path, workspace):
    """The kernel unpacks one archive after the other. The second has its modules."""
    modules = path.with_suffix(".modules")
    modules.mkdir()
    for module in (BUILD / "kernels" / name).glob("*.ko"):
        shutil.copy(module, modules)
    archives = [programs_archive(arch, workspace / arch), archive_of(modules)]
    if "java" in situations:
        archives.append(java_archive(arch, path.with_suffix(".java")))
    if "php" in situations:
        archives.append(php_archive(arch, workspace / arch))
    if "node" in situations:
        archives.append(node_archive(arch, workspace / arch))
    path.write_bytes(b"".join(archives))
    return path


class Guest:
    def __init__(self, name, situations, workspace, in_background=False):
        """One in the background has one CPU, and gets only the time that others leave."""
        self.version, self.arch = name.split("-")
        label = f"{name}-background" if in_background else name
        board, processor, console = MACHINES[self.arch]
        # QEMU goes on to the second accelerator if the first fails.
        kvm = self.arch == NATIVE and has_kvm()
        command = [*emulator(self.arch), "-M", board, *["-accel", "kvm"] * kvm, "-accel", "tcg"]
        command += [
            "-cpu",
            "max" if kvm else processor,
            "-smp",
            "1" if in_background else "2",
            "-m",
            "2048",
        ]
        command += ["-nic", "none", "-nographic", "-no-reboot"]
        command += ["-kernel", *(BUILD / "kernels" / name).glob("vmlinuz*")]
        image = initramfs(name, self.arch, situations, workspace / f"{label}.cpio", workspace)
        command += ["-initrd", image]
        options = f"console={console} quiet panic=-1 mitigations=off no_timer_check"
        command += ["-append", " ".join([options, "--", *situations])]
        command = [*["chrt", "--idle", "0"] * in_background, *command]
        self.directory = BUILD / "guests" / label
        shutil.rmtree(self.directory, ignore_errors=True)
        self.directory.mkdir(parents=True)
        with (self.directory / "console").open("wb") as log:
            command = ["timeout", "--foreground", "900", *command]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def finish(self):
        self.process.wait()
        self.console = (self.directory / "console").read_text(errors="replace")
        results = re.search(r"BEGIN RESULTS(.*)END RESULTS", self.console, re.S)
        self.has_finished = bool(results)
        if results:
            with tarfile.open(fileobj=io.BytesIO(base64.b64decode(results[1]))) as archive:
                archive.extractall(self.directory)
        return self

    def text(self, name):
        assert self.has_finished, self.console[-4000:]
        return (self.directory / name).read_text()

    def profile(self, name):
        log = self.text(f"{name}.log")
        assert log.endswith("status 0\n"), log
        profile = profiles.load(self.directory / f"{name}.pb.gz")
        profile.log, profile.counters = log, counters(log)
        return profile
