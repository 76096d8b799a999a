#include "daemon/common/log.h"

#include <stdarg.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"

#define MAX_LINE 4096
#define TOPIC_TTL (10 * MINUTE)

static struct log_sink *_Atomic current_sink;

/* JOURNAL_STREAM is inherited, so it counts only if it names our own standard error. */
static bool is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char ours[48];

	if (!stream || fstat(STDERR_FILENO, &status))
		return false;
	snprintf(ours, sizeof(ours), "%lu:%lu", status.st_dev, status.st_ino);
	return text_equal(stream, ours);
}

void log_write(enum log_level level, const char *text)
{
	_cleanup_(vector_freep) struct buffer line = {};

	if (is_journal())
		buffer_printf(&line, "<%d>", level);
	else /* On a terminal, a progress line may stand here. */
		buffer_append_string(&line,
				     isatty(STDERR_FILENO) ? "\r\033[Klsprofd: " : "lsprofd: ");
	text_append_inert(&line, text, MAX_LINE);
	vector_push(&line, '\n');
	io_write_all(STDERR_FILENO, line.items, line.count);
}

void log_divert(struct log_sink *sink)
{
	current_sink = sink;
}

void log_at(enum log_level level, const char *format, ...)
{
	struct log_sink *sink = current_sink;
	char text[MAX_LINE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (sink)
		sink->take(sink, text);
	else
		log_write(level, text);
}

bool log_gate_opens(struct log_gate *gate, const char *topic)
{
	uint64_t hash = hash_bytes(topic, strlen(topic)), now = clock_now();
	size_t slot = 0;
	bool opens;

	for (size_t i = 1; i < ARRAY_SIZE(gate->recent) && gate->recent[slot].topic != hash; i++)
		if (gate->recent[i].topic == hash ||
		    gate->recent[i].seen_at < gate->recent[slot].seen_at)
			slot = i;
	opens = gate->recent[slot].topic != hash || now - gate->recent[slot].seen_at > TOPIC_TTL;
	gate->recent[slot].topic = hash;
	gate->recent[slot].seen_at = now;
	return opens;
}

const char *error_text(int err)
{
	return strerrordesc_np(-err) ?: "Unknown error";
}
