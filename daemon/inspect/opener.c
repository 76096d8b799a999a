#include "daemon/inspect/opener.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/inspect/opener_message.h"

/* A process's mmap lock is seldom held for this long. */
#define HUNG_HOMES_PAUSE (30 * SECOND)
#define MMAP_LOCK_TIMEOUT (200 * MILLISECOND)

void opener_close(struct opener *opener)
{
	child_stop(&opener->child);
}

struct exchange {
	struct opener_message message;
	const void *rest; /* follows the message */
	size_t rest_size;
	int sent[JIT_SLOTS];
	size_t sent_count;
	struct opener_reply reply;
	int fds[OPENER_MAX_FOUND];
	size_t fd_count;
	struct buffer *text;
	uint64_t timeout; /* or 0 for OPENER_SECONDS */
};

static int exchange_try(struct opener *opener, struct exchange *exchange)
{
	struct child *child = &opener->child;
	struct buffer *text = exchange->text;
	int err = child->helper ? 0 : child_start(child, opener->helper, HELPER_OPENER, NULL, 0);

	child->timeout = exchange->timeout ?: OPENER_SECONDS * SECOND;
	if (!err)
		err = io_send(child->socket, &exchange->message, sizeof(exchange->message),
			      exchange->sent, exchange->sent_count);
	err = err ?: io_write_all(child->socket, exchange->rest, exchange->rest_size);
	err = err ?: child_wait(child, &opener->helper->deadline);
	if (!err)
		err = io_receive(child->socket, &exchange->reply, sizeof(exchange->reply),
				 exchange->fds, exchange->fd_count);
	if (!err && text) {
		vector_reserve(text, exchange->reply.text_size);
		text->count = exchange->reply.text_size;
		err = child_read(child, text->items, text->count);
		if (err)
			io_close_all(exchange->fds, exchange->fd_count);
	}
	if (err)
		opener_close(opener);
	return err;
}

static int exchange_run(struct opener *opener, struct exchange *exchange)
{
	int err = exchange_try(opener, exchange);

	if (err == -EPIPE || err == -ECONNRESET)
		err = exchange_try(opener, exchange);
	opener->has_timed_out |= err == -ETIMEDOUT;
	return err ?: (int)exchange->reply.error;
}

static int opened_take(const struct exchange *exchange, struct opened *ret)
{
	*ret = (struct opened){ .id = exchange->reply.ids[0],
				.is_local = exchange->reply.is_local,
				.pins_mount = exchange->reply.pins_mount };
	return exchange->fds[0] < 0 ? -EMFILE : exchange->fds[0];
}

/* The second try takes no mmap lock, so only its timeout means that the file system hangs. */
int opener_open(struct opener *opener, const struct open_request *request, struct opened *ret)
{
	struct exchange exchange = { .message = { .task = OPEN_MAPPING, .open = *request },
				     .fd_count = 1,
				     .timeout = MMAP_LOCK_TIMEOUT };
	int err = exchange_run(opener, &exchange);

	if (err == -ETIMEDOUT) {
		exchange.message.task = OPEN_PATH;
		exchange.timeout = 0;
		err = exchange_run(opener, &exchange);
	}
	return err ?: opened_take(&exchange, ret);
}

int opener_open_original(struct opener *opener, const struct open_request *request,
			 struct opened *opened, struct original *ret)
{
	_cleanup_(vector_freep) struct buffer path = {};
	struct exchange exchange = { .message = { .task = OPEN_ORIGINAL, .open = *request },
				     .fd_count = 1,
				     .text = &path };
	int err = exchange_run(opener, &exchange);

	if (err)
		return err;
	ret->place = exchange.reply.original;
	snprintf(ret->path, sizeof(ret->path), "%s", buffer_string(&path));
	return opened_take(&exchange, opened);
}

int opener_copy(struct opener *opener, const struct open_file *file, struct file_id *ret)
{
	struct exchange exchange = { .message = { .task = COPY_FILE, .copy = file->id },
				     .sent = { file->fd },
				     .sent_count = 1,
				     .fd_count = 1 };
	int err = exchange_run(opener, &exchange);

	*ret = exchange.reply.ids[0];
	return err ?: exchange.fds[0] < 0 ? -EMFILE : exchange.fds[0];
}

int opener_find(struct opener *opener, const struct find_request *request,
		struct found_file found[OPENER_MAX_FOUND])
{
	struct exchange exchange = { .message = { .task = FIND_FILES, .find = *request },
				     .fd_count = OPENER_MAX_FOUND };
	int err = exchange_run(opener, &exchange), count = 0;

	for (; !err && count < OPENER_MAX_FOUND && exchange.fds[count] >= 0; count++)
		found[count] =
			(struct found_file){ { exchange.fds[count], exchange.reply.ids[count] },
					     request->paths + exchange.reply.paths[count],
					     exchange.reply.pins_mount };
	return err ?: count;
}

int opener_find_jit(struct opener *opener, const struct jit_request *request,
		    const struct jit_place *known, struct jit_place *ret)
{
	struct exchange exchange = {
		.message = { .task = FIND_JIT, .format = known->format, .jit = *request },
		.sent = { [SLOT_LOG] = known->log.fd, [SLOT_DIRECTORY] = known->directory },
		.sent_count = JIT_SLOTS,
		.fd_count = JIT_SLOTS,
	};
	int err = exchange_run(opener, &exchange);

	if (!err || err == -EKEYREJECTED)
		*ret = (struct jit_place){
			.owner = exchange.reply.owner,
			.format = exchange.reply.format,
			.directory = exchange.fds[SLOT_DIRECTORY],
			.log = { exchange.fds[SLOT_LOG], exchange.reply.ids[0] },
			.pins_mount = known->pins_mount || exchange.reply.pins_mount,
		};
	return err;
}

int opener_scan_with_context(struct opener *opener, uint32_t tid, struct buffer *text,
			     uint64_t *context)
{
	struct exchange exchange = { .message = { .task = SCAN_MAPS, .open.root.tid = tid },
				     .text = text };
	int err = exchange_run(opener, &exchange);

	*context = exchange.reply.address;
	return err;
}

int opener_scan(struct opener *opener, uint32_t tid, struct buffer *text)
{
	return opener_scan_with_context(opener, tid, text, &(uint64_t){ 0 });
}

int opener_read_start(struct opener *opener, uint32_t tid, struct buffer *bytes)
{
	struct exchange exchange = { .message = { .task = READ_START, .open.root.tid = tid },
				     .text = bytes };

	return exchange_run(opener, &exchange);
}

int opener_read_working_directory(struct opener *opener, uint32_t tid, const char *file,
				  struct buffer *path)
{
	struct exchange exchange = {
		.message = { .task = READ_WORKING_DIRECTORY, .open.root.tid = tid }, .text = path
	};

	snprintf(exchange.message.open.path, sizeof(exchange.message.open.path), "%s", file);
	return exchange_run(opener, &exchange);
}

int opener_find_container(struct opener *opener, const struct container_request *request,
			  struct user_container *ret)
{
	_cleanup_(vector_freep) struct buffer bytes = {};
	struct exchange exchange = { .message = { .task = FIND_CONTAINER, .container = *request },
				     .text = &bytes };
	int err;

	/* Homes share a file server, and each wait for it holds up root's containers too. */
	if (clock_now() < opener->homes_hang_until)
		return -ETIMEDOUT;
	err = exchange_run(opener, &exchange);
	if (err == -ETIMEDOUT)
		opener->homes_hang_until = clock_now() + HUNG_HOMES_PAUSE;
	if (err || bytes.count != sizeof(*ret))
		return err ?: -EPROTO;
	memcpy(ret, bytes.items, sizeof(*ret));
	return 0;
}

int opener_read_command(struct opener *opener, uint32_t tid, struct buffer *text)
{
	struct exchange exchange = { .message = { .task = READ_COMMAND, .open.root.tid = tid },
				     .text = text };

	return exchange_run(opener, &exchange);
}

int opener_peek(struct opener *opener, const struct peek_request *request, struct buffer *records)
{
	struct exchange exchange = { .message = { .task = PEEK, .peek = *request },
				     .rest = request + 1,
				     .rest_size = peek_batch_rest(request),
				     .text = records };

	return exchange_run(opener, &exchange);
}

int opener_read_context(struct opener *opener, uint32_t tid, uint64_t *address,
			struct buffer *message)
{
	struct exchange exchange = { .message = { .task = READ_CONTEXT,
						  .open = { .root.tid = tid, .start = *address } },
				     .text = message };
	int err = exchange_run(opener, &exchange);

	*address = exchange.reply.address;
	return err;
}
