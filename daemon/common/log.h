/* Messages to standard error: always one line, and inert whatever the arguments hold. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

enum exit_status {
	EXIT_FAILED = 1,
	EXIT_USAGE = 2,
	EXIT_GREW = 3,
	EXIT_UNFIT_HOST = 78,
	/* With a command, in place of all the above. */
	EXIT_OWN_FAILURE = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

/* As in syslog. The journal gets them; elsewhere, all lines look alike. */
enum log_level {
	LEVEL_ERROR = 3,
	LEVEL_WARNING = 4,
	LEVEL_INFO = 6,
};

_printf_(2) void log_at(enum log_level level, const char *format, ...);

#define log_line(...) log_at(LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_at(LEVEL_INFO, __VA_ARGS__)

/* Logs the cause and the fix, and yields @status. */
#define fail(status, ...) (log_at(LEVEL_ERROR, __VA_ARGS__), (int)(status))

/* Takes the lines in place of standard error. Any thread may call it. @text is not yet inert. */
struct log_sink {
	void (*take)(struct log_sink *sink, const char *text);
};

/* NULL brings standard error back. A sink must outlive the threads that may be calling it. */
void log_divert(struct log_sink *sink);

/* Writes a line to standard error, even while there is a sink. */
void log_write(enum log_level level, const char *text);

/* Suppresses repeated log lines, by topic. It starts zeroed. */
struct log_gate {
	struct {
		uint64_t topic;
		uint64_t seen_at;
	} recent[16];
};

/* Whether @topic has not come up for ten minutes, so that trouble that lasts is logged once. */
bool log_gate_opens(struct log_gate *gate, const char *topic);

/* The text of a negative errno. */
const char *error_text(int err);
