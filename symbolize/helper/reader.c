#include "symbolize/helper/reader.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/macros.h"
#include "symbolize/helper/reader_child.h"

#define FIRST_READ_TIMEOUT (3 * SECOND)
#define MAX_NAME_TEXT (16 * MIB)

struct conversation {
	struct helper *helper;
	int socket;
	uint64_t deadline;
	struct reader_reply reply;
};

static void conversation_end(struct conversation *talk)
{
	closep(&talk->socket);
}

static int receive(struct conversation *talk, void *data, size_t size)
{
	int err = helper_read(talk->helper, talk->socket, data, size, talk->deadline);

	return err == -EPIPE || err == -ETIMEDOUT ? -EBADMSG : err;
}

#define receive_vector(talk, v, wanted)                    \
	(vector_reserve(v, wanted), (v)->count = (wanted), \
	 receive(talk, (v)->items, (v)->count * vector_item_size(v)))

static int conversation_begin(struct conversation *talk, int file, const struct file_id *id,
			      const struct u64_vector *offsets)
{
	struct reader_request request = { *id, offsets->count };
	int32_t status = 0;
	int err;

	talk->socket = helper_spawn(talk->helper, HELPER_READER, file);
	if (talk->socket < 0)
		return talk->socket;
	talk->deadline = clock_now() + SANDBOX_SECONDS * SECOND;
	err = io_write_all(talk->socket, &request, sizeof(request));
	err = err ?: io_write_all(talk->socket, offsets->items, offsets->count * sizeof(uint64_t));
	err = err   ?:
		      helper_read(talk->helper, talk->socket, &status, sizeof(status),
				  clock_now() + FIRST_READ_TIMEOUT);
	err = err ?: status;
	return err ?: receive(talk, &talk->reply, sizeof(talk->reply));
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

bool name_list_is_valid(const struct name_list *list)
{
	if (list->text.count && *vector_last(&list->text))
		return false;
	/* Each name follows the one before, so copies of them are no larger than the text. */
	for (size_t i = 0, next = 0; i < list->ranges.count; i++) {
		const struct name_range *range = &list->ranges.items[i];

		if (range->start >= range->end || range->name != next || next >= list->text.count ||
		    (i && range->start < range[-1].end))
			return false;
		next += strlen(name_list_text(list, range)) + 1;
	}
	return true;
}

int reader_read_table(struct helper *helper, int file, const struct file_id *id, size_t max_rows,
		      struct file_facts *facts, struct unwind_table *table)
{
	_cleanup_(conversation_end) struct conversation talk = { .helper = helper };
	const struct reader_reply *reply = &talk.reply;
	int err = conversation_begin(&talk, file, id, &(struct u64_vector){});

	if (err)
		return err;
	if (reply->facts.format > FORMAT_NATIVE_ELF ||
	    reply->facts.build_id_size > MAX_BUILD_ID_SIZE ||
	    reply->facts.segment_count > MAX_CODE_SEGMENTS || reply->counts[0] > MAX_FILE_RULES)
		return -EBADMSG;
	*facts = reply->facts;
	if (facts->format != FORMAT_NATIVE_ELF)
		return 0;
	if (reply->counts[1] > max_rows)
		return -EFBIG;
	err = receive_vector(&talk, &table->rules, reply->counts[0]);
	err = err ?: receive_vector(&talk, &table->rows, reply->counts[1]);
	return err ?: unwind_table_is_valid(table) ? 0 : -EBADMSG;
}

int reader_read_names(struct helper *helper, int file, const struct file_id *id,
		      const struct u64_vector *offsets, struct name_list *list)
{
	_cleanup_(conversation_end) struct conversation talk = { .helper = helper };
	int err = conversation_begin(&talk, file, id, offsets);

	if (err)
		return err;
	if (talk.reply.counts[0] > offsets->count || talk.reply.counts[1] > MAX_NAME_TEXT)
		return -EBADMSG;
	err = receive_vector(&talk, &list->ranges, talk.reply.counts[0]);
	err = err ?: receive_vector(&talk, &list->text, talk.reply.counts[1]);
	if (!err && !name_list_is_valid(list))
		err = -EBADMSG;
	if (err)
		name_list_deinit(list);
	return err;
}

const char *reader_explain(int err)
{
	switch (-err) {
	case ETIMEDOUT:
		return "its file system does not answer";
	case EBADMSG:
		return "it is corrupt, or too large for --helper-memory-limit";
	case ENOEXEC:
		return "it is not a valid ELF program";
	case ENOSYS:
		return "the sandbox for reading it cannot start; allow seccomp";
	case ESTALE:
		return "it has changed since it was mapped";
	case EFBIG:
		return "its unwind table does not fit; raise --memory-limit";
	default:
		return strerrordesc_np(-err) ?: "unknown error";
	}
}
