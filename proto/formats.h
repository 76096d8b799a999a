/* The formats in which a profile can be written. Write errors show in ferror(). */
#pragma once

#include "proto/profile.h"

struct format {
	const char *name;
	const char *extension;
	bool is_binary;
	void (*write)(const struct profile *profile, FILE *out);
};

/* The first is the default, and the last has no name. */
extern const struct format formats[];

/* Each returns NULL if none fits. */
const struct format *format_by_name(const char *name);
const struct format *format_by_extension(const char *path);

void pprof_write(const struct profile *profile, FILE *out);
void folded_write(const struct profile *profile, FILE *out);
void top_write(const struct profile *profile, FILE *out);

/* Gzipped pprof to be read back or pushed: code that was left unnamed keeps its made-up names. */
struct buffer pprof_encode(const struct profile *profile);

/* The tables of top_write(), with only this many processes and functions. */
void top_write_head(const struct profile *profile, FILE *out, size_t processes, size_t functions);
