/*
 * The part of the kernel's BTF that the programs need. For CO-RE, libbpf goes through all types
 * once for each that the programs name, which takes 30 ms with a whole kernel's.
 */
#pragma once

#include <bpf/btf.h>

/*
 * Returns the types of @all that are named like one of @wanted, with all that they contain, or
 * NULL. Their pointers point to void.
 */
struct btf *kernel_types_reduce(const struct btf *all, const struct btf *wanted);

/* Writes the running kernel's types to @fd, reduced. */
int kernel_types_write(const struct btf *wanted, int fd);
