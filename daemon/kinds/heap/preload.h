/* Finds the heap library, gives it to a command, and tells users how to give it to a service. */
#pragma once

#include <limits.h>

#include "daemon/host/processes/selection.h"

struct preload_text {
	char text[PATH_MAX + 128];
};

/* Beside the program, as in a build, or else where it is installed. */
struct preload_text preload_path(void);

/* What a user has to do for a program that lacks it. */
struct preload_text preload_advice(void);

/* Appends NAME=VALUE strings, each with its zero byte. @interval may be 0. Logs if it fails. */
int preload_settings_make(uint64_t interval, struct buffer *ret);

/* A process whose mappings cannot be read is taken to have the library. */
bool preload_is_missing_in(uint32_t pid);

/* Whether only ids are chosen, and no process among them or below them has loaded it. */
bool preload_is_missing(const struct selection *selection);

/* Logs the advice, for a daemon that begins to sample heaps. */
void preload_remind(void);
