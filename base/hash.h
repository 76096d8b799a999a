#pragma once

#include <stddef.h>
#include <stdint.h>

/* A hash keyed anew in each run, since profiled programs choose many of the keys. */
uint64_t hash_bytes(const void *data, size_t size);
