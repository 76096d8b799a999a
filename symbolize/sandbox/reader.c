#include "symbolize/sandbox/reader.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/macros.h"
#include "symbolize/cache/table_store.h"
#include "symbolize/dotnet/methods.h"
#include "symbolize/sandbox/reader_child.h"

/* How long a reader may be blocked: until it has read a byte of each file, and after that. */
#define FIRST_READ_TIMEOUT (3 * SECOND)
#define READ_TIMEOUT (20 * SECOND)

#define MAX_LIST_SIZE (2 * KIB * READER_MAX_OFFSETS)
#define MAX_JIT_LIST_SIZE (8 * MIB)
#define MAX_ERRNO 4095

/* The table of less code is made in about a millisecond. */
#define SMALLEST_CACHED_CODE (128 * KIB)

/* What a reader is sent. */
struct reader_call {
	struct reader_request request;
	const struct open_file *files;
	size_t file_count;
	const void *payload;
	const struct function_range *functions;
	struct reader_pool *pool;  /* or NULL */
	uint64_t earlier_cpu_time; /* of a warm reader */
};

static struct reader_files call_files(const struct reader_call *call)
{
	struct reader_files files = {};

	for (size_t i = 0; i < MIN(call->file_count, ARRAY_SIZE(files.ids)); i++)
		if (call->files[i].fd >= 0)
			files.ids[i] = call->files[i].id;
	return files;
}

static int request_send(struct child *child, const struct reader_call *call)
{
	const struct reader_request *request = &call->request;
	int32_t status = 0;
	int err;

	child->timeout = FIRST_READ_TIMEOUT;
	err = child_write(child, request, sizeof(*request));
	err = err ?: child_write(child, call->payload, request->payload_size);
	if (!err)
		err = child_write(child, call->functions,
				  request->function_count * sizeof(*call->functions));
	err = err ?: child_read(child, &status, sizeof(status));
	child->timeout = READ_TIMEOUT;
	return err ?: status;
}

/* Returns false if a new reader is needed. One that has waited may have been killed meanwhile. */
static bool warm_call_begin(struct child *child, struct reader_call *call)
{
	struct reader_files files = call_files(call);
	struct child parked;

	if (!call->pool || !reader_pool_take(call->pool, &files, &parked))
		return false;
	if (child_resume(child, parked) ?: request_send(child, call)) {
		child_stop(child);
		return false;
	}
	call->earlier_cpu_time = parked.gate.cpu_time;
	return true;
}

static int call_begin(struct child *child, struct helper *helper, struct reader_call *call)
{
	struct reader_request *request = &call->request;
	int fds[HELPER_MAX_FILES];
	bool is_for_rules = request->kind == READ_TABLE || request->kind == READ_PART;

	if (!reader_budget_allows(&reader_budget, clock_now(), is_for_rules ? 0 : NAMES_RESERVE))
		return -EDQUOT;
	for (size_t i = 0; i < call->file_count; i++) {
		fds[i] = call->files[i].fd;
		request->ids[i] = call->files[i].id;
	}
	request->stays_warm = call->pool != NULL;
	if (warm_call_begin(child, call))
		return 0;
	return child_start(child, helper, HELPER_READER, fds, call->file_count) ?:
		       request_send(child, call);
}

/* Returns the CPU time that the call has taken. */
static uint64_t call_end(struct child *child, const struct reader_call *call, int err)
{
	struct reader_files files = call_files(call);

	/* The reader says when it has freed what the request took. */
	if (call->pool && !err && !child_read(child, &(uint8_t){ 0 }, 1))
		reader_pool_put(call->pool, &files, child, clock_now());
	child_stop(child);
	return child->gate.cpu_time - call->earlier_cpu_time;
}

/* Gives the number of items in the next part. Returns -EFBIG past @limit. */
static int part_begin(struct child *child, size_t item_size, size_t limit, size_t *ret)
{
	int64_t size = 0;
	int err = child_read(child, &size, sizeof(size));

	if (err)
		return err;
	if (size < 0)
		return size < -MAX_ERRNO ? -EBADMSG : (int)size;
	*ret = size / item_size;
	return size % item_size ? -EBADMSG : *ret > limit ? -EFBIG : 0;
}

static int receive_exactly(struct child *child, void *data, size_t size)
{
	size_t count = 0;
	int err = part_begin(child, 1, SIZE_MAX, &count);

	return err ?: count == size ? child_read(child, data, size) : -EBADMSG;
}

#define receive_vector(child, v, limit)                                                     \
	({                                                                                  \
		size_t count_ = 0;                                                          \
		int err_ = part_begin(child, vector_item_size(v), limit, &count_);          \
		if (!err_) {                                                                \
			vector_reserve(v, count_);                                          \
			(v)->count = count_;                                                \
			err_ = child_read(child, (v)->items, count_ * vector_item_size(v)); \
		}                                                                           \
		err_;                                                                       \
	})

static int receive_facts(struct child *child, struct file_facts *ret)
{
	struct file_facts facts;
	int err = receive_exactly(child, &facts, sizeof(facts));

	if (err || !file_facts_check(&facts))
		return err ?: -EBADMSG;
	*ret = facts;
	return 0;
}

static int receive_list(struct child *child, size_t limit, struct name_list *list)
{
	_cleanup_(vector_freep) struct buffer bytes = {};
	int err = receive_vector(child, &bytes, limit);

	if (err)
		return err == -EFBIG ? -EBADMSG : err;
	return name_list_decode(cursor_over(bytes.items, bytes.count), list) ? 0 : -EBADMSG;
}

static int receive_table(struct child *child, size_t max_rows, struct unwind_table *table)
{
	int err = receive_vector(child, &table->rules, MAX_FILE_RULES);

	err = err ?: receive_vector(child, &table->rows, max_rows);
	err = err ?: receive_vector(child, &table->functions, MAX_FILE_FUNCTIONS);
	return err ?: unwind_table_is_valid(table) ? 0 : -EBADMSG;
}

static bool is_worth_caching(const struct file_facts *facts)
{
	uint64_t size = 0;

	for (uint32_t i = 0; i < facts->segment_count; i++)
		size += facts->segments[i].size;
	return size >= SMALLEST_CACHED_CODE;
}

static int table_call(struct child *child, struct helper *helper, struct table_request *request,
		      struct file_facts *facts, struct unwind_table *table)
{
	struct reader_call call = { .request = { .kind = READ_TABLE,
						 .is_whole = request->is_whole },
				    .files = &request->file,
				    .file_count = 1 };
	int err = call_begin(child, helper, &call) ?: receive_facts(child, facts);
	struct cache_folder *cache;
	struct cache_key key = {};

	if (err || facts->format != FORMAT_NATIVE_ELF)
		return err;
	cache = is_worth_caching(facts) ? request->cache : NULL;
	if (cache) {
		key = table_store_key(cache, &request->id, &facts->build_id);
		request->was_stored =
			table_store_load(cache, &key, request->max_rows, facts, table);
	}
	if (request->was_stored)
		return 0;
	err = child_write(child, "", 1) ?: receive_facts(child, facts);
	err = err ?: receive_table(child, request->max_rows, table);
	child_stop(child);
	if (!err && cache)
		table_store_save(cache, &key, facts, table);
	return err;
}

int reader_read_table(struct helper *helper, struct table_request *request,
		      struct file_facts *facts, struct unwind_table *table)
{
	struct child child = {};
	int err = table_call(&child, helper, request, facts, table);

	child_stop(&child);
	request->cpu_time = child.gate.cpu_time;
	return err;
}

int reader_read_part(struct helper *helper, struct table_request *request,
		     const struct build_id *build_id, const struct u64_vector *offsets,
		     struct unwind_table *part)
{
	struct reader_call call = { .request = { .kind = READ_PART,
						 .build_id = *build_id,
						 .payload_size =
							 offsets->count * sizeof(uint64_t) },
				    .files = &request->file,
				    .file_count = 1,
				    .payload = offsets->items,
				    .pool = request->pool };
	struct child child = {};
	int err =
		call_begin(&child, helper, &call) ?: receive_table(&child, request->max_rows, part);

	request->cpu_time = call_end(&child, &call, err);
	if (!err && request->cache) {
		struct cache_key key = table_store_key(request->cache, &request->id, build_id);

		table_store_save(request->cache, &key, NULL, part);
	}
	return err;
}

int reader_read_debug(struct helper *helper, const struct open_file *file,
		      const struct debug_link *link, struct file_facts *facts)
{
	_cleanup_(child_stop) struct child child = {};
	struct reader_call call = { .request = { .kind = READ_DEBUG, .link = *link },
				    .files = file,
				    .file_count = 1 };

	return call_begin(&child, helper, &call) ?: receive_facts(&child, facts);
}

int reader_read_allocator(struct helper *helper, const struct open_file *file,
			  struct allocator_sites *sites)
{
	_cleanup_(child_stop) struct child child = {};
	struct reader_call call = { .request.kind = READ_ALLOCATOR,
				    .files = file,
				    .file_count = 1 };
	int err =
		call_begin(&child, helper, &call) ?: receive_vector(&child, sites, MAX_PROBE_SITES);

	for (size_t i = 0; !err && i < sites->count; i++)
		if (sites->items[i].role >= PROBE_ROLES ||
		    (i && sites->items[i].offset <= sites->items[i - 1].offset))
			err = -EBADMSG;
	return err;
}

int reader_read_methods(struct helper *helper, const struct open_file *assembly,
			const struct open_file *pdb, const struct buffer *request,
			struct buffer *answers)
{
	_cleanup_(child_stop) struct child child = {};
	struct open_file files[] = { *assembly, pdb ? *pdb : (struct open_file){ .fd = -1 } };
	struct reader_call call = { .request = { .kind = READ_METHODS,
						 .payload_size = request->count },
				    .files = files,
				    .file_count = ARRAY_SIZE(files),
				    .payload = request->items };

	return call_begin(&child, helper, &call) ?:
		       receive_vector(&child, answers, MAX_METHOD_ANSWERS_SIZE);
}

static int receive_dwarf_list(struct child *child, struct split_opener *split,
			      struct name_list *list)
{
	struct name_list better = {};
	int err;

	do
		err = child_wait(child, &child->helper->hurry_at) ?:
			      receive_list(child, MAX_LIST_SIZE, &better);
	while (err == SPLIT_REQUEST && !(err = split_request_answer(child, split)));
	if (err)
		return err == -ENOENT ? 0 : err;
	name_list_deinit(list);
	*list = better;
	return 0;
}

static int chunk_read(void *context, void *data, size_t size)
{
	struct child *child = context;

	return clock_now() > child->helper->hurry_at ? -ECANCELED : child_read(child, data, size);
}

/* Returns whether the reader had none. One that has holds them in its own memory. */
static bool receive_sections(struct child *child, struct unpacked_store *store)
{
	size_t size = 0;

	if (part_begin(child, 1, unpacked_store_room(store), &size))
		return false;
	if (size)
		unpacked_store_write(store, size, chunk_read, child);
	return !size;
}

int reader_read_names(struct helper *helper, const struct name_request *request,
		      const struct u64_vector *offsets, struct name_list *list,
		      struct dwarf_outcome *dwarf)
{
	_cleanup_(child_stop) struct child child = {
		.gate.use = request->with_dwarf ? USE_DWARF : USE_READ,
		.must_not_pause = &request->must_not_pause,
	};
	const struct function_ranges *functions = request->functions;
	struct unpacked_store *store = request->unpacked;
	struct open_file files[] = { request->program, request->debug, request->shared,
				     store ? unpacked_store_open(store) :
					     (struct open_file){ .fd = -1 } };
	struct reader_call call = {
		.request = { .kind = READ_NAMES,
			     .build_id = request->build_id,
			     .style = request->style,
			     .with_dwarf = request->with_dwarf && clock_now() < helper->hurry_at,
			     .reads_ahead = request->reads_ahead,
			     .has_functions = functions != NULL,
			     .function_count = functions ? functions->count : 0,
			     .unpacked_room = store ? unpacked_store_room(store) : 0,
			     .payload_size = offsets->count * sizeof(uint64_t) },
		.files = files,
		.file_count = ARRAY_SIZE(files),
		.payload = offsets->items,
		.functions = functions ? functions->items : NULL,
		.pool = request->pool,
	};
	int err = call_begin(&child, helper, &call);
	uint64_t cpu_time;

	closep(&files[SLOT_UNPACKED].fd);
	err = err ?: receive_list(&child, MAX_LIST_SIZE, list);
	dwarf->error =
		err || !request->with_dwarf ? 0 : receive_dwarf_list(&child, request->split, list);
	if (!err && !dwarf->error && call.request.unpacked_room && !receive_sections(&child, store))
		call.pool = NULL;
	cpu_time = call_end(&child, &call, err ?: dwarf->error);
	dwarf->cpu_time = request->with_dwarf ? cpu_time : 0;
	return err;
}

int reader_read_jit(struct helper *helper, const struct open_file *log,
		    struct jit_progress *progress, struct jit_queries *queries,
		    struct name_list *names)
{
	_cleanup_(child_stop) struct child child = {};
	struct reader_call call = {
		.request = { .kind = READ_JIT,
			     .progress = *progress,
			     .payload_size = queries->count * vector_item_size(queries) },
		.files = log,
		.file_count = 1,
		.payload = queries->items,
	};
	int err = call_begin(&child, helper, &call);

	err = err ?: receive_exactly(&child, progress, sizeof(*progress));
	err = err ?: receive_exactly(&child, queries->items, call.request.payload_size);
	progress->format = call.request.progress.format;
	err = err ?: receive_list(&child, MAX_JIT_LIST_SIZE, names);
	vector_foreach(range, &names->ranges)
		if (range->depth > 1 || range->end != range->start + 1)
			return -EBADMSG;
	return err;
}

bool reader_error_is_transient(int err)
{
	return err == -EPIPE || err == -ETIMEDOUT || err == -ETIME || err == -ENOBUFS ||
	       err == -EDQUOT || err == -EAGAIN || err == -EMFILE || err == -ENFILE;
}

const char *reader_explain(int err)
{
	switch (-err) {
	case ETIMEDOUT:
		return "its file system does not answer";
	case ETIME:
		return "its reader timed out, after 20 s of CPU time";
	case EPIPE:
		return "its reader was killed or has crashed";
	case ENOBUFS:
		return "other readers have taken --helper-memory-limit";
	case EDQUOT:
		return "the readers have used up their share of CPU time";
	case EAGAIN:
		return "no reader can be started; check the limits on processes and memory";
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
