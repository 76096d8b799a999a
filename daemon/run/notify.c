#include "daemon/run/notify.h"

#include <sys/un.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

void notifier_init(struct notifier *notifier)
{
	const char *path = getenv("NOTIFY_SOCKET") ?: "", *owner = getenv("WATCHDOG_PID");
	struct sockaddr_un local = { .sun_family = AF_UNIX };
	uint64_t pid = getpid(), microseconds = 0;

	*notifier = (struct notifier){ .socket = -1 };
	if ((*path != '/' && *path != '@') || strlen(path) >= sizeof(local.sun_path))
		return;
	/* An @ stands for the zero byte of an abstract address. */
	memccpy(local.sun_path, path, 0, sizeof(local.sun_path));
	local.sun_path[0] = *path == '@' ? 0 : '/';
	memcpy(&notifier->address.storage, &local, sizeof(local));
	notifier->address.size = offsetof(struct sockaddr_un, sun_path) + strlen(path);
	notifier->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (!owner || (text_to_u64(owner, &pid) && pid == (uint64_t)getpid()))
		text_to_u64(getenv("WATCHDOG_USEC") ?: "", &microseconds);
	notifier->feed_interval = MIN(microseconds, UINT32_MAX) * 1000 / 4;
}

void notifier_deinit(struct notifier *notifier)
{
	closep(&notifier->socket);
}

void notifier_send(const struct notifier *notifier, const char *format, ...)
{
	_cleanup_(freep) char *text = NULL;
	va_list arguments;

	if (notifier->socket < 0)
		return;
	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	sendto(notifier->socket, text, strlen(text), MSG_NOSIGNAL,
	       (const struct sockaddr *)&notifier->address.storage, notifier->address.size);
}
