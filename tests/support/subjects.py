"""Large programs with debug information, whose names are judged and timed."""

from support import symbolizers
from support.builder import LSPROFD


def cpp(build, compiler, *flags):
    return build("library_user", "-g", "-std=c++17", *flags, compiler=compiler)


# Each gives the file, and the one that has its symbols and its DWARF.
SUBJECTS = {
    "C": lambda build: [LSPROFD] * 2,
    "C++ by gcc": lambda build: [cpp(build, "g++")] * 2,
    "C++ by clang, DWARF 4": lambda build: [cpp(build, "clang++", "-gdwarf-4")] * 2,
    "Rust": lambda build: [build.rust("-g")] * 2,
    "libc": lambda build: [symbolizers.libc(), symbolizers.debug_file_of(symbolizers.libc())],
}
