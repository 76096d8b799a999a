#include "symbolize/helper/reader.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/macros.h"
#include "symbolize/helper/reader_child.h"

#define FIRST_READ_TIMEOUT (3 * SECOND)
#define HURRY_CHECK_INTERVAL (50 * MILLISECOND)
#define MAX_LIST_SIZE (2 * KIB * READER_MAX_OFFSETS)
#define MAX_JIT_LIST_SIZE (8 * MIB)
#define MAX_ERRNO 4095

struct conversation {
	struct helper *helper;
	int socket;
	uint64_t deadline;
};

static void conversation_end(struct conversation *talk)
{
	closep(&talk->socket);
}

static int conversation_begin(struct conversation *talk, struct reader_request *request,
			      const struct open_file *files, size_t count, const void *payload)
{
	int fds[HELPER_MAX_FILES], err;
	int32_t status = 0;

	for (size_t i = 0; i < count; i++) {
		fds[i] = files[i].fd;
		request->ids[i] = files[i].id;
	}
	talk->socket = clock_now() > talk->helper->deadline ?
			       -ECANCELED :
			       helper_spawn(talk->helper, HELPER_READER, fds, count);
	if (talk->socket < 0)
		return talk->socket;
	talk->deadline = clock_now() + SANDBOX_SECONDS * SECOND;
	err = io_write_all(talk->socket, request, sizeof(*request));
	err = err ?: io_write_all(talk->socket, payload, request->payload_size);
	if (!err)
		err = helper_read(talk->helper, talk->socket, &status, sizeof(status),
				  clock_now() + FIRST_READ_TIMEOUT);
	return err ?: status;
}

static int receive(struct conversation *talk, void *data, size_t size)
{
	int err = helper_read(talk->helper, talk->socket, data, size, talk->deadline);

	return err == -EPIPE || err == -ETIMEDOUT ? -EBADMSG : err;
}

/* Gives the number of items in the next part. Returns -EFBIG past @limit. */
static int part_begin(struct conversation *talk, size_t item_size, size_t limit, size_t *ret)
{
	int64_t size = 0;
	int err = receive(talk, &size, sizeof(size));

	if (err)
		return err;
	if (size < 0)
		return size < -MAX_ERRNO ? -EBADMSG : (int)size;
	*ret = size / item_size;
	return size % item_size ? -EBADMSG : *ret > limit ? -EFBIG : 0;
}

static int receive_exactly(struct conversation *talk, void *data, size_t size)
{
	size_t count = 0;
	int err = part_begin(talk, 1, SIZE_MAX, &count);

	return err ?: count == size ? receive(talk, data, size) : -EBADMSG;
}

#define receive_vector(talk, v, limit)                                                  \
	({                                                                              \
		size_t count_ = 0;                                                      \
		int err_ = part_begin(talk, vector_item_size(v), limit, &count_);       \
		if (!err_) {                                                            \
			vector_reserve(v, count_);                                      \
			(v)->count = count_;                                            \
			err_ = receive(talk, (v)->items, count_ * vector_item_size(v)); \
		}                                                                       \
		err_;                                                                   \
	})

static int receive_facts(struct conversation *talk, struct file_facts *ret)
{
	struct file_facts facts;
	int err = receive_exactly(talk, &facts, sizeof(facts));

	if (err || !file_facts_check(&facts))
		return err ?: -EBADMSG;
	*ret = facts;
	return 0;
}

static int receive_list(struct conversation *talk, size_t limit, struct name_list *list)
{
	_cleanup_(vector_freep) struct buffer bytes = {};
	int err = receive_vector(talk, &bytes, limit);

	if (err)
		return err == -EFBIG ? -EBADMSG : err;
	return name_list_decode(cursor_over(bytes.items, bytes.count), list) ? 0 : -EBADMSG;
}

static bool rule_is_valid(const struct unwind_rule *rule)
{
	if (rule->kind == RULE_STOP)
		return !rule->offset || rule->offset == STOP_WHOLE ||
		       rule->offset == STOP_NO_RULE || rule->offset == STOP_UNSUPPORTED ||
		       rule->offset == STOP_LANDING;
	return rule->kind < RULE_KINDS && rule->base < ARCH_REGISTERS;
}

bool unwind_table_is_valid(const struct unwind_table *table)
{
	if (!table->rows.count || table->rows.items[0].offset)
		return false;
	vector_foreach(rule, &table->rules)
		if (!rule_is_valid(rule))
			return false;
	vector_foreach(row, &table->rows)
		if (row->rule >= table->rules.count ||
		    (row > table->rows.items && row->offset <= row[-1].offset))
			return false;
	return true;
}

int reader_read_table(struct helper *helper, const struct open_file *file, size_t max_rows,
		      struct file_facts *facts, struct unwind_table *table)
{
	_cleanup_(conversation_end) struct conversation talk = { .helper = helper };
	int err = conversation_begin(&talk, &(struct reader_request){ .kind = READ_TABLE }, file, 1,
				     NULL);

	err = err ?: receive_facts(&talk, facts);
	if (err || facts->format != FORMAT_NATIVE_ELF)
		return err;
	err = receive_facts(&talk, facts);
	err = err ?: receive_vector(&talk, &table->rules, MAX_FILE_RULES);
	err = err ?: receive_vector(&talk, &table->rows, max_rows);
	return err ?: unwind_table_is_valid(table) ? 0 : -EBADMSG;
}

int reader_read_debug(struct helper *helper, const struct open_file *file,
		      const struct debug_link *link, struct file_facts *facts)
{
	_cleanup_(conversation_end) struct conversation talk = { .helper = helper };
	struct reader_request request = { .kind = READ_DEBUG, .link = *link };

	return conversation_begin(&talk, &request, file, 1, NULL) ?: receive_facts(&talk, facts);
}

static int receive_dwarf_list(struct conversation *talk, struct name_list *list)
{
	struct name_list better = {};
	int err;

	do
		err = clock_now() > talk->helper->hurry_at ?
			      -ECANCELED :
			      helper_wait(talk->helper, talk->socket,
					  clock_now() + HURRY_CHECK_INTERVAL);
	while (err == -ETIMEDOUT && clock_now() < talk->deadline);
	if (err != -ECANCELED)
		err = receive_list(talk, MAX_LIST_SIZE, &better);
	if (err)
		return err == -ENOENT ? 0 : err;
	name_list_deinit(list);
	*list = better;
	return 0;
}

static int piece_take(void *context, void *data, size_t size)
{
	struct conversation *talk = context;

	return clock_now() > talk->helper->hurry_at ? -ECANCELED : receive(talk, data, size);
}

static void receive_sections(struct conversation *talk, struct unpacked_store *store)
{
	size_t size = 0;

	if (part_begin(talk, 1, unpacked_store_room(store), &size) == 0 && size)
		unpacked_store_write(store, size, piece_take, talk);
}

int reader_read_names(struct helper *helper, const struct name_request *request,
		      const struct u64_vector *offsets, struct name_list *list, int *dwarf_error)
{
	_cleanup_(conversation_end) struct conversation talk = { .helper = helper };
	struct unpacked_store *store = request->unpacked;
	struct open_file files[] = { request->program, request->debug, request->shared,
				     store ? unpacked_store_open(store) :
					     (struct open_file){ .fd = -1 } };
	struct reader_request message = { .kind = READ_NAMES,
					  .style = request->style,
					  .with_dwarf = request->with_dwarf &&
							clock_now() < helper->hurry_at,
					  .reads_ahead = request->reads_ahead,
					  .unpacked_room = store ? unpacked_store_room(store) : 0,
					  .payload_size = offsets->count * sizeof(uint64_t) };
	int err = conversation_begin(&talk, &message, files, ARRAY_SIZE(files), offsets->items);

	closep(&files[SLOT_UNPACKED].fd);
	err = err ?: receive_list(&talk, MAX_LIST_SIZE, list);
	*dwarf_error = err || !request->with_dwarf ? 0 : receive_dwarf_list(&talk, list);
	if (!err && !*dwarf_error && message.unpacked_room)
		receive_sections(&talk, store);
	return err;
}

int reader_read_jit(struct helper *helper, const struct open_file *log,
		    struct jit_progress *progress, struct jit_queries *queries,
		    struct name_list *names)
{
	_cleanup_(conversation_end) struct conversation talk = { .helper = helper };
	struct reader_request request = { .kind = READ_JIT,
					  .progress = *progress,
					  .payload_size =
						  queries->count * vector_item_size(queries) };
	int err = conversation_begin(&talk, &request, log, 1, queries->items);

	err = err ?: receive_exactly(&talk, progress, sizeof(*progress));
	err = err ?: receive_exactly(&talk, queries->items, request.payload_size);
	progress->format = request.progress.format;
	err = err ?: receive_list(&talk, MAX_JIT_LIST_SIZE, names);
	vector_foreach(range, &names->ranges)
		if (range->depth > 1 || range->end != range->start + 1)
			return -EBADMSG;
	return err;
}

const char *reader_explain(int err)
{
	switch (-err) {
	case ETIMEDOUT:
		return "its file system does not answer";
	case EBADMSG:
	case ENOMEM:
		return "it is corrupt, or too large for --helper-memory-limit";
	case ENOEXEC:
		return "it is not a valid ELF program";
	case ENOSYS:
		return "the sandbox for reading it cannot start; allow seccomp";
	case ESTALE:
		return "it has changed since it was mapped";
	case EOVERFLOW:
		return "it is larger than 64 GiB";
	case EFBIG:
		return "its unwind table does not fit; raise --memory-limit";
	default:
		return strerrordesc_np(-err) ?: "unknown error";
	}
}
