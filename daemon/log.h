/* Messages to standard error: always one line, and inert whatever the arguments hold. */
#pragma once

#include "base/macros.h"

enum exit_status {
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_UNFIT_HOST = 78,
	/* With a command, in place of all the above. */
	EXIT_OWN_FAILURE = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

_printf_(1) void log_line(const char *format, ...);

/* Logs the cause and the fix, and yields @status. */
#define fail(status, ...) (log_line(__VA_ARGS__), (int)(status))

/* The text of a negative errno. */
const char *error_text(int err);
