#pragma once

#include <stddef.h>
#include <stdint.h>

/* A hash keyed anew in each run, since profiled programs choose many of the keys. */
uint64_t hash_bytes(const void *data, size_t size);

/* A number below @limit, or 0, that differs from call to call and from host to host. */
uint64_t hash_jitter(uint64_t limit);
