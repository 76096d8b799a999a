/*
 * Usage: name_addresses FILE [short|full|none [STRIDE [BATCHES]]] <ADDRESSES
 * Names a file's own addresses the way that the daemon does, debug files and sandbox included. For
 * each it prints the address and the range that its names hold for, and then a line for each frame.
 * With a stride it asks for few of them, and the others have what was read ahead. With
 * batches it reads nothing ahead, and asks one warm reader that many times.
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/macros.h"
#include "base/text.h"
#include "daemon/inspect/split_search.h"
#include "symbolize/elf/identity.h"
#include "symbolize/sandbox/reader.h"

static uint64_t offset_of(const struct file_facts *facts, uint64_t address)
{
	for (size_t i = 0; i < facts->segment_count; i++)
		if (address - facts->segments[i].address < facts->segments[i].size)
			return address - facts->segments[i].address + facts->segments[i].offset;
	return 0;
}

static void names_print(const struct file_facts *facts, const struct u64_vector *addresses,
			const struct name_list *list)
{
	vector_foreach(address, addresses) {
		const struct name_range *range = name_list_find(list, offset_of(facts, *address));

		printf("%#lx\t%#lx\t%#lx\n", *address,
		       range ? *address - (offset_of(facts, *address) - range->start) : 0,
		       range ? *address + (range->end - offset_of(facts, *address)) : 0);
		for (size_t i = 0; range && i < range->depth; i++) {
			struct source_frame frame = name_list_frame(list, range, i);

			printf("%s\t%s\t%s\t%u\n", frame.name, frame.symbol, frame.file,
			       frame.line);
		}
		putchar('\n');
	}
}

/* Returns -ESRCH unless one reader has answered all the batches. */
static int batches_name(struct helper *helper, struct name_request *request,
			const struct u64_vector *offsets, size_t batches, struct name_list *list)
{
	struct reader_pool pool;
	pid_t reader = 0;
	int err = 0;

	reader_pool_init(&pool, helper->memory_limit);
	request->pool = &pool;
	request->reads_ahead = false;
	for (size_t first = 0; !err && first < batches; first++) {
		_cleanup_(name_list_deinit) struct name_list more = {};
		_cleanup_(vector_freep) struct u64_vector batch = {};
		struct dwarf_outcome dwarf = {};

		for (size_t i = first; i < offsets->count; i += batches)
			vector_push(&batch, offsets->items[i]);
		err = reader_read_names(helper, request, &batch, &more, &dwarf) ?: dwarf.error;
		name_list_merge(list, &more);
		if (!err &&
		    (!pool.readers.count || (first && pool.readers.items->child.pid != reader)))
			err = -ESRCH;
		reader = err ? 0 : pool.readers.items->child.pid;
	}
	request->pool = NULL;
	reader_pool_deinit(&pool);
	return err;
}

static int file_name(struct helper *helper, const char *path, struct name_request *request,
		     size_t stride, size_t batches)
{
	_cleanup_(debug_choice_deinit) struct debug_choice choice = DEBUG_CHOICE_INIT;
	_cleanup_(vector_freep) struct u64_vector addresses = {}, offsets = {};
	_cleanup_(vector_freep) struct debug_verdicts verdicts = {};
	_cleanup_(name_list_deinit) struct name_list list = {};
	_cleanup_(elf_file_deinit) struct elf_file elf = {};
	const struct file_id *id = &request->program.id;
	struct opener opener = { .helper = helper };
	_cleanup_(split_search_deinit) struct split_search split = {};
	struct file_facts facts = {};
	const struct debug_subject subject = { .path = path, .id = id, .facts = &facts };
	const struct debug_places places = {};
	struct dwarf_outcome dwarf = {};
	int err;
	char line[64];

	err = elf_file_init(&elf,
			    mmap(NULL, id->size, PROT_READ, MAP_PRIVATE, request->program.fd, 0),
			    id->size);
	if (err)
		return err;
	elf_identify(&elf, &facts);
	while (fgets(line, sizeof(line), stdin)) {
		vector_push(&addresses, strtoull(line, NULL, 16));
		if ((addresses.count - 1) % stride == 0)
			vector_push(&offsets, offset_of(&facts, *vector_last(&addresses)));
	}
	u64_vector_sort_unique(&offsets);
	err = debug_search(&opener, &places, &subject, &verdicts, &choice);
	split_search_init(&split, helper, &places, &subject, choice.path);
	request->split = &split.base;
	request->debug = choice.debug;
	request->shared = choice.shared;
	if (!err)
		err = batches ? batches_name(helper, request, &offsets, batches, &list) :
				reader_read_names(helper, request, &offsets, &list, &dwarf);
	request->split = NULL;
	names_print(&facts, &addresses, &list);
	return err ?: dwarf.error;
}

int main(int count, char **arguments)
{
	struct name_request request = { .with_dwarf = true, .reads_ahead = count > 3 };
	struct helper helper;
	int err;

	if (text_equal(arguments[0], HELPER_NAME))
		return helper_main();
	if (count < 2)
		return 2;
	if (count > 2 && !text_equal(arguments[2], "short"))
		request.style = text_equal(arguments[2], "full") ? DEMANGLE_FULL : DEMANGLE_NONE;
	request.program.fd = open(arguments[1], O_RDONLY | O_CLOEXEC);
	err = file_id_read(request.program.fd, &request.program.id, NULL) ?:
		      helper_start(&helper, 512 * MIB);
	if (!err) {
		err = file_name(&helper, arguments[1], &request,
				count > 3 ? strtoul(arguments[3], NULL, 10) ?: 1 : 1,
				count > 4 ? strtoul(arguments[4], NULL, 10) : 0);
		helper_stop(&helper);
	}
	if (err)
		fprintf(stderr, "%s: %s\n", arguments[1], reader_explain(err));
	return err != 0;
}
