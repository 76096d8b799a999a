/* Parses the values of options. Each returns whether all of @text was valid. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* 500ms, 10s, 1.5m, 2h, 7d, 1m30s; a bare number is seconds. Gives nanoseconds. */
bool value_to_duration(const char *text, uint64_t *ret);

/* 512K, 128M, 1.5G, with or without B or iB, in powers of 1024; a bare number is bytes. */
bool value_to_size(const char *text, uint64_t *ret);

/* true, yes, on and 1, and their opposites. */
bool value_to_bool(const char *text, bool *ret);
