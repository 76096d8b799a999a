/* Watches for filters of system calls, which may kill a program for one of this library's. */
#pragma once

#include "preload/rebind.h"

#pragma GCC visibility push(hidden)

void seccomp_wrap(struct rebindings *rebindings);

#pragma GCC visibility pop
