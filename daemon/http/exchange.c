#include "daemon/http/exchange.h"

#include <errno.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

void exchange_refuse(struct exchange *exchange, unsigned int status, const char *format, ...)
{
	_cleanup_(freep) char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	exchange->status = status;
	exchange->content_type = PLAIN_TEXT;
	exchange->file_name = NULL;
	exchange->is_gzipped = false;
	exchange->body.count = 0;
	closep(&exchange->body_fd);
	text_append_inert(&exchange->body, text, 4 * KIB);
	vector_push(&exchange->body, '\n');
}

int exchange_wait(const struct exchange *exchange, int fd, uint64_t deadline)
{
	struct pollfd watched[] = { { .fd = fd, .events = POLLIN },
				    { .fd = exchange->stop_fd, .events = POLLIN },
				    { .fd = exchange->socket, .events = POLLRDHUP } };

	while (clock_now() < deadline)
		if (poll(watched, ARRAY_SIZE(watched), clock_timeout_ms(deadline)) > 0)
			return watched[0].revents ? 0 : -ECANCELED;
	return -ETIMEDOUT;
}
