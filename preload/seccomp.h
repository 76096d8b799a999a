/*
 * Watches for seccomp filters, which may kill a program for a system call that this library makes.
 */
#pragma once

#include "preload/rebind.h"

#pragma GCC visibility push(hidden)

void seccomp_wrap(struct rebindings *rebindings);

#pragma GCC visibility pop
