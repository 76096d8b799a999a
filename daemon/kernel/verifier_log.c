#include "daemon/kernel/verifier_log.h"

#include <bpf/libbpf.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

/* libbpf gives its callback no context. */
static __thread struct refusal refusal;

/* The reason is the log's last line, apart from the statistics and libbpf's own ending. */
static void refusal_parse(char *message)
{
	char *line;

	if (sscanf(strsep(&message, "\n"), "libbpf: prog '%31[^']", refusal.program) != 1)
		return;
	while ((line = strsep(&message, "\n")))
		if (*line && !text_after(line, "processed ") && !text_after(line, "-- END"))
			snprintf(refusal.reason, sizeof(refusal.reason), "%s", line);
}

static __attribute__((format(printf, 2, 0))) int
libbpf_message_handle(enum libbpf_print_level level, const char *format, va_list arguments)
{
	_cleanup_(freep) char *message = NULL;

	if (level == LIBBPF_DEBUG)
		return 0;
	message = xvasprintf(format, arguments);
	if (getenv("LSPROFD_DEBUG"))
		fputs(message, stderr);
	if (strstr(message, "BEGIN PROG LOAD LOG"))
		refusal_parse(message);
	return 0;
}

void verifier_log_watch(void)
{
	refusal = (struct refusal){};
	libbpf_set_print(libbpf_message_handle);
}

const struct refusal *verifier_log_refusal(void)
{
	return *refusal.reason ? &refusal : NULL;
}
