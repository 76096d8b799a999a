#include "symbolize/sandbox/reader_child.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/macros.h"
#include "bpf/unwind/call_site.h"
#include "symbolize/dotnet/methods.h"
#include "symbolize/dotnet/pe.h"
#include "symbolize/elf/identity.h"
#include "symbolize/names/elf_names.h"
#include "symbolize/runtimes/allocator.h"
#include "symbolize/runtimes/labels.h"
#include "symbolize/runtimes/recognise.h"
#include "symbolize/sandbox/split_exchange.h"
#include "symbolize/sandbox/unchanged.h"
#include "symbolize/unwind/table.h"

/* This bounds a part's memory. Guesses come last, and samples ask again for what is left out. */
#define MAX_BLOCKS_IN_PART 1024

struct reader {
	int socket;
	struct reader_request request;
	struct buffer payload;
	struct function_ranges functions;
	uint64_t now;
	int log; /* a JIT log, which is read and not mapped */
	const void *images[HELPER_MAX_FILES];
	struct open_file mapped[HELPER_MAX_FILES]; /* where there is an image */
	bool is_other_build;
	struct elf_file elves[SLOT_UNPACKED];
	bool is_parsed[SLOT_UNPACKED];
	struct dwarf_session dwarf;
};

/* Reads one byte, so that a hung file system shows while the daemon's timeout is still short. */
static int file_reopen(int file)
{
	/* O_NONBLOCK, since a lease on the file would make the open wait. */
	const int flags = O_RDONLY | O_NOCTTY | O_NONBLOCK;
	_cleanup_(closep) int fd = -1;
	char path[32], first;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	fd = open(path, flags | O_NOATIME);
	if (fd < 0 && errno == EPERM)
		fd = open(path, flags);
	return fd < 0 || read(fd, &first, 1) < 0 ? -errno : take_fd(&fd);
}

static int file_map(struct reader *reader, size_t slot, int file)
{
	const struct file_id *id = &reader->request.ids[slot];
	_cleanup_(closep) int fd = id->size > MAX_FILE_SIZE ? -EOVERFLOW : file_reopen(file);
	struct file_id now;
	const void *image;

	if (fd < 0)
		return fd;
	if (file_id_read(fd, &now, NULL) || !file_id_same_content(id, &now) || !id->size)
		return -ESTALE;
	image = mmap(NULL, id->size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (image == MAP_FAILED)
		return -errno;
	reader->images[slot] = image;
	reader->mapped[slot] = (struct open_file){ .fd = take_fd(&fd), .id = now };
	return 0;
}

static int files_open(struct reader *reader, const int *files)
{
	int err = files[0] < 0 ? -EMFILE : 0;

	if (reader->request.kind == READ_JIT) {
		reader->log = err ?: file_reopen(files[0]);
		return MIN(reader->log, 0);
	}
	for (size_t i = 0; i < SLOT_UNPACKED && !err; i++)
		if (files[i] >= 0)
			err = file_map(reader, i, files[i]);
	if (!err && files[SLOT_UNPACKED] >= 0)
		file_map(reader, SLOT_UNPACKED, files[SLOT_UNPACKED]);
	return err;
}

/* For a warm reader. After any change of a file, a new reader has to judge it. */
static int files_check(const struct reader *reader)
{
	for (size_t i = 0; i < SLOT_UNPACKED; i++)
		if (reader->images[i] && !file_is_untouched(&reader->mapped[i]))
			return -ESTALE;
	return 0;
}

/* Mapping the files anew lets go of the pages that a read has touched. */
static int files_release(const struct reader *reader)
{
	for (size_t i = 0; i < HELPER_MAX_FILES; i++)
		if (reader->images[i] &&
		    mmap((void *)reader->images[i], reader->mapped[i].id.size, PROT_READ,
			 MAP_PRIVATE | MAP_FIXED, reader->mapped[i].fd, 0) == MAP_FAILED)
			return -errno;
	return 0;
}

static struct cursor image_of(const struct reader *reader, size_t slot)
{
	return cursor_over(reader->images[slot], reader->mapped[slot].id.size);
}

/* NULL if there is no such file, or it is no ELF file. */
static struct elf_file *elf_get(struct reader *reader, size_t index, bool needs_code)
{
	struct elf_file *elf = &reader->elves[index];

	if (reader->is_parsed[index])
		return elf;
	if (!reader->images[index] ||
	    (needs_code ? elf_file_init : elf_file_init_any)(elf, reader->images[index],
							     reader->mapped[index].id.size))
		return NULL;
	reader->is_parsed[index] = true;
	/* A copy may have kept the size and the time of what it has overwritten. */
	if (index == SLOT_PROGRAM && reader->request.build_id.size) {
		struct build_id now = elf_build_id(elf);

		reader->is_other_build = memcmp(&now, &reader->request.build_id, sizeof(now)) != 0;
	}
	elf->cached = image_of(reader, SLOT_UNPACKED);
	return elf;
}

static int error_send(const struct reader *reader, int64_t err)
{
	return io_write_all(reader->socket, &err, sizeof(err));
}

/* Nothing is allocated in the middle of a part, so the error cannot land inside one. */
static void memory_failure_send(void *context)
{
	error_send(context, -ENOMEM);
}

static bool has_read_other_file(const struct reader *reader)
{
	for (size_t i = 0; i < SLOT_UNPACKED; i++)
		if (reader->images[i] && !file_is_unchanged(&reader->mapped[i]))
			return true;
	return reader->is_other_build;
}

static int part_send(const struct reader *reader, const void *data, size_t size)
{
	if (has_read_other_file(reader))
		return error_send(reader, -ESTALE) ?: -ESTALE;
	return io_write_all(reader->socket, &(int64_t){ (int64_t)size }, sizeof(int64_t)) ?:
		       io_write_all(reader->socket, data, size);
}

#define vector_send(reader, v) part_send(reader, (v)->items, (v)->count *vector_item_size(v))

static int list_send(const struct reader *reader, struct name_list *list)
{
	_cleanup_(vector_freep) struct buffer bytes = {};

	name_list_encode(list, &bytes);
	name_list_deinit(list);
	return vector_send(reader, &bytes);
}

static int table_send(const struct reader *reader, const struct unwind_table *table)
{
	int err = vector_send(reader, &table->rules);

	err = err ?: vector_send(reader, &table->rows);
	return err ?: vector_send(reader, &table->functions);
}

static struct u64_vector offsets_of(const struct reader *reader)
{
	return (struct u64_vector){ .items = (uint64_t *)reader->payload.items,
				    .count = reader->payload.count / sizeof(uint64_t) };
}

static int first_table_send(struct reader *reader)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	struct elf_file *elf = elf_get(reader, 0, true);
	struct file_facts facts = {};
	struct pe_file assembly;

	/*
	 * The identity goes first: the cache may have the rest, and the file gets names even if its
	 * table is too much for the reader.
	 */
	if (elf)
		elf_identify(elf, &facts);
	else
		facts.is_assembly = pe_file_init(&assembly, image_of(reader, 0));
	if (part_send(reader, &facts, sizeof(facts)) || !elf ||
	    io_read_all(reader->socket, &(uint8_t){ 0 }, 1))
		return 0;
	facts.loader_slot = elf_dynamic_address(elf, DT_DEBUG);
	runtime_recognise(elf, &facts.interpreter);
	facts.labels = label_source_find(elf);
	if (reader->request.is_whole || !elf_is_read_in_parts(elf))
		unwind_table_build(elf, &facts, &table);
	else
		unwind_table_build_part(elf, &facts, &(struct u64_vector){}, &table);
	return part_send(reader, &facts, sizeof(facts)) ?: table_send(reader, &table);
}

/* Whether @address may be the last byte of a call. */
static bool may_be_in_call(const struct elf_file *elf, uint64_t address)
{
	struct cursor code = elf_memory_at(elf, address + 1 - sizeof(uint64_t));

	return call_may_end(cursor_u64(&code));
}

static int table_part_send(struct reader *reader)
{
	_cleanup_(vector_freep) struct u64_vector addresses = {};
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	struct elf_file *elf = elf_get(reader, 0, true);
	struct u64_vector offsets = offsets_of(reader);
	struct file_facts facts = {};
	size_t blocks = 0;

	if (!elf || !elf_is_native(elf))
		return error_send(reader, -ENOEXEC);
	elf_identify(elf, &facts);
	vector_foreach(offset, &offsets) {
		uint64_t at = *offset & ~OFFSET_IS_GUESS;
		const struct code_segment *segment = file_facts_segment(&facts, at);

		at += segment ? segment->address - segment->offset : 0;
		if (!segment || (*offset & OFFSET_IS_GUESS && !may_be_in_call(elf, at)))
			continue;
		blocks += !addresses.count ||
			  *vector_last(&addresses) / PART_BLOCK_SIZE != at / PART_BLOCK_SIZE;
		if (blocks > MAX_BLOCKS_IN_PART)
			break;
		vector_push(&addresses, at);
	}
	u64_vector_sort_unique(&addresses);
	unwind_table_build_part(elf, &facts, &addresses, &table);
	vector_free(&table.functions);
	return table_send(reader, &table);
}

static int debug_facts_send(struct reader *reader)
{
	struct elf_file *elf = elf_get(reader, 0, false);
	struct file_facts facts = {};

	if (elf)
		elf_identify(elf, &facts);
	if (!elf || !elf_matches_link(elf, &facts, &reader->request.link))
		return error_send(reader, -EKEYREJECTED);
	return part_send(reader, &facts, sizeof(facts));
}

static int allocator_send(struct reader *reader)
{
	_cleanup_(vector_freep) struct allocator_sites sites = {};
	struct elf_file *elf = elf_get(reader, 0, true);
	int err = elf && elf_is_native(elf) ? allocator_sites_find(elf, &sites) : 0;

	return err ? error_send(reader, err) : vector_send(reader, &sites);
}

static int methods_send(struct reader *reader)
{
	_cleanup_(vector_freep) struct buffer answers = {};
	int err = assembly_methods_name(
		image_of(reader, SLOT_PROGRAM), image_of(reader, SLOT_DEBUG),
		cursor_over(reader->payload.items, reader->payload.count), &answers);

	return err ? error_send(reader, err) : vector_send(reader, &answers);
}

static int section_send(const struct reader *reader, const struct unpacked_section *section)
{
	struct unpacked_header header = unpacked_header_make(section);

	return io_write_all(reader->socket, &header, sizeof(header))			  ?:
		       io_write_all(reader->socket, section->bytes.position, header.size) ?:
		       io_write_all(reader->socket, &(uint64_t){ 0 },
				    unpacked_padded(header.size) - header.size);
}

/*
 * Sends the decompressed sections for the cache; none if all were cached already, or they do not
 * fit.
 */
static int sections_send(const struct reader *reader)
{
	_cleanup_(vector_freep) VECTOR(struct unpacked_section) all = {};
	bool has_fresh = false;
	uint64_t size = 0;
	int err;

	for (size_t i = 0; i < ARRAY_SIZE(reader->elves); i++)
		vector_foreach(section, &reader->elves[i].unpacked) {
			vector_push(&all, *section);
			has_fresh |= section->is_fresh;
			size += sizeof(struct unpacked_header) +
				unpacked_padded(cursor_left(&section->bytes));
		}
	if (!has_fresh || size > reader->request.unpacked_room)
		size = all.count = 0;
	err = io_write_all(reader->socket, &size, sizeof(size));
	vector_foreach(section, &all)
		err = err ?: section_send(reader, section);
	return err;
}

static int dwarf_list_send(struct reader *reader, struct elf_names *names)
{
	struct name_list list = {};
	int err = elf_names_add_dwarf(names, &reader->dwarf);

	if (err)
		return error_send(reader, err);
	elf_names_list(names, &list);
	return list_send(reader, &list);
}

/*
 * The first list goes out before DWARF is touched, so those names survive a crash or a timeout
 * there.
 */
static int names_send(struct reader *reader)
{
	struct split_source split = split_source_over(reader->socket);
	struct name_sources sources = {
		.program = elf_get(reader, SLOT_PROGRAM, true),
		.debug = elf_get(reader, SLOT_DEBUG, false),
		.shared = elf_get(reader, SLOT_SHARED, false),
		.split = &split,
		.style = reader->request.style,
		.reads_ahead = reader->request.reads_ahead,
		.functions = reader->request.has_functions ? &reader->functions : NULL,
	};
	struct u64_vector offsets = offsets_of(reader);
	_cleanup_(elf_names_deinit) struct elf_names names = {};
	struct name_list list = {};
	int err;

	if (!sources.program)
		return error_send(reader, -ENOEXEC);
	elf_names_init(&names, &sources, &offsets);
	elf_names_list(&names, &list);
	err = list_send(reader, &list);
	if (!err && reader->request.with_dwarf)
		err = dwarf_list_send(reader, &names);
	return err || !reader->request.unpacked_room ? err : sections_send(reader);
}

static int jit_names_send(struct reader *reader)
{
	struct jit_queries queries = { .items = (struct jit_query *)reader->payload.items,
				       .count = reader->payload.count / sizeof(struct jit_query) };
	struct jit_progress *progress = &reader->request.progress;
	_cleanup_(name_list_deinit) struct name_list list = {};

	jit_log_scan(reader->log, reader->request.ids[0].size, reader->now, progress, &queries,
		     &list);
	return part_send(reader, progress, sizeof(*progress)) ?:
		       vector_send(reader, &queries)	      ?:
								list_send(reader, &list);
}

static void reader_deinit(struct reader *reader)
{
	vector_free(&reader->payload);
	vector_free(&reader->functions);
	dwarf_session_deinit(&reader->dwarf);
	for (size_t i = 0; i < ARRAY_SIZE(reader->elves); i++)
		elf_file_deinit(&reader->elves[i]);
}

static int answer_socket;

/* A mapped file has been cut short. No part is half sent, since write() fails without a signal. */
static void bus_error_send(int number)
{
	(void)number;
	_exit(write(answer_socket, &(int64_t){ -ESTALE }, sizeof(int64_t)) < 0);
}

static int answer_send(struct reader *reader)
{
	static int (*const answers[])(struct reader *) = {
		[READ_TABLE] = first_table_send,   [READ_PART] = table_part_send,
		[READ_DEBUG] = debug_facts_send,   [READ_NAMES] = names_send,
		[READ_ALLOCATOR] = allocator_send, [READ_JIT] = jit_names_send,
		[READ_METHODS] = methods_send
	};

	return reader->request.kind < ARRAY_SIZE(answers) ? answers[reader->request.kind](reader) :
							    -EINVAL;
}

static int request_receive(struct reader *reader)
{
	const struct reader_request *request = &reader->request;

	if (io_read_all(reader->socket, &reader->request, sizeof(reader->request)) ||
	    request->payload_size > READER_MAX_PAYLOAD ||
	    request->function_count > MAX_FILE_FUNCTIONS)
		return -EINVAL;
	vector_reserve(&reader->payload, request->payload_size);
	reader->payload.count = request->payload_size;
	vector_reserve(&reader->functions, request->function_count);
	reader->functions.count = request->function_count;
	return io_read_all(reader->socket, reader->payload.items, reader->payload.count) ?:
		       io_read_all(reader->socket, reader->functions.items,
				   reader->functions.count * vector_item_size(&reader->functions));
}

static int next_request_await(struct reader *reader)
{
	vector_free(&reader->payload);
	vector_free(&reader->functions);
	malloc_trim(0);
	return files_release(reader)			   ?:
		       io_write_all(reader->socket, "", 1) ?:
							     request_receive(reader);
}

int reader_child_main(int socket, int *files, scmp_filter_ctx filter, uint64_t memory_limit)
{
	_cleanup_(reader_deinit) struct reader reader = { .socket = socket, .now = clock_now() };
	int32_t err;

	prctl(PR_SET_NAME, "lsprofd-reader");
	if (request_receive(&reader))
		return 1;
	err = files_open(&reader, files);
	io_close_all(files, HELPER_MAX_FILES);
	answer_socket = socket;
	signal(SIGBUS, bus_error_send);
	if (!err && sandbox_enter(filter, memory_limit))
		err = -ENOSYS;
	alloc_on_failure(memory_failure_send, &reader);
	for (;; err = files_check(&reader)) {
		if (io_write_all(socket, &err, sizeof(err)) || err)
			return 1;
		err = answer_send(&reader);
		if (err || !reader.request.stays_warm)
			break;
		if (next_request_await(&reader))
			return 0;
	}
	/* The daemon reads this process's CPU time before it hangs up. */
	io_read_all(socket, &(uint8_t){ 0 }, 1);
	return err != 0;
}
