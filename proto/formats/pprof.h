/* Writes gzipped pprof. */
#pragma once

#include <stdio.h>

#include "proto/profile/profile.h"

/*
 * For a user's tools: samples keep their timestamps, and placeholder names such as libfoo+0x10 are
 * left out, so that pprof can symbolize those addresses. Write errors show in ferror().
 */
void pprof_export(const struct profile *profile, FILE *out);

/* For history and backends: with placeholder names, and without timestamps. The caller frees it. */
struct buffer pprof_encode(const struct profile *profile);
