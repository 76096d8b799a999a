#include "daemon/log.h"

#include <stdarg.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"

#define MAX_LINE 4096

void log_line(const char *format, ...)
{
	_cleanup_(vector_freep) struct buffer line = {};
	char text[MAX_LINE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	/* On a terminal, a progress line may stand here. */
	buffer_append_string(&line, isatty(STDERR_FILENO) ? "\r\033[Klsprofd: " : "lsprofd: ");
	text_append_inert(&line, text, MAX_LINE);
	vector_push(&line, '\n');
	io_write_all(STDERR_FILENO, line.items, line.count);
}

const char *error_text(int err)
{
	return strerrordesc_np(-err) ?: "Unknown error";
}
