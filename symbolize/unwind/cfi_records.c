#include "symbolize/unwind/cfi_records.h"

#include <dwarf.h>

#include "base/cleanup.h"
#include "base/interner.h"
#include "base/macros.h"

#define UNREADABLE UINT32_MAX
#define USUAL_ENTRY_ENCODING (DW_EH_PE_datarel | DW_EH_PE_sdata4)
#define USUAL_ENTRY_SIZE 8

/* Each common entry is read once, however many functions point at it. */
struct parser {
	struct cfi_records *records;
	const struct elf_file *file;
	struct interner offsets;
	struct u32_vector commons;
};

/* .eh_frame_hdr, which the loader uses. Its entries are in order of address. */
struct index {
	struct elf_section section;
	struct cursor entries;
	uint64_t count;
	uint8_t encoding;
};

struct record {
	struct cursor body;
	bool is_common;
	uint64_t common_offset;
};

static uint64_t read_number(struct cursor *cursor, uint8_t encoding)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return cursor_u64(cursor);
	case DW_EH_PE_uleb128:
		return cursor_uleb(cursor);
	case DW_EH_PE_sleb128:
		return cursor_sleb(cursor);
	case DW_EH_PE_udata2:
		return cursor_uint(cursor, 2);
	case DW_EH_PE_sdata2:
		return cursor_int(cursor, 2);
	case DW_EH_PE_udata4:
		return cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return cursor_int(cursor, 4);
	default:
		cursor_fail(cursor);
		return 0;
	}
}

uint64_t cfi_read_pointer(const struct elf_section *section, struct cursor *cursor,
			  uint8_t encoding)
{
	uint64_t here = section->address + (cursor->position - section->data.position);

	switch (encoding & 0x70) {
	case DW_EH_PE_absptr:
		return read_number(cursor, encoding);
	case DW_EH_PE_pcrel:
		return here + read_number(cursor, encoding);
	case DW_EH_PE_datarel:
		return section->address + read_number(cursor, encoding);
	case DW_EH_PE_aligned:
		cursor_bytes(cursor, -here % 8);
		return cursor_u64(cursor);
	default:
		cursor_fail(cursor);
		return 0;
	}
}

/* A terminator has an empty body. */
static struct record record_read(const struct cfi_records *records, struct cursor *cursor)
{
	uint64_t length = cursor_u32(cursor), here, id;
	size_t id_size = 4;
	struct record record;

	if (length == UINT32_MAX) {
		length = cursor_u64(cursor);
		id_size = records->is_eh_frame ? 4 : 8;
	}
	here = cursor->position - records->section.data.position;
	record.body = cursor_slice(cursor, length);
	id = cursor_uint(&record.body, id_size);
	record.is_common = id == (records->is_eh_frame ? 0 : UINT64_MAX >> (64 - 8 * id_size));
	record.common_offset = records->is_eh_frame ? here - id : id;
	return record;
}

static bool augmentation_read(const struct cfi_records *records, const char *letters,
			      struct cursor data, struct cfi_common *common)
{
	for (; *letters; letters++) {
		switch (*letters) {
		case 'R':
			common->pointer_encoding = cursor_u8(&data);
			break;
		case 'P':
			cfi_read_pointer(&records->section, &data, cursor_u8(&data));
			break;
		case 'L':
			cursor_u8(&data);
			break;
		case 'S':
			common->is_signal_frame = true;
			break;
		case 'B': /* arm64: return addresses are signed with the B key */
		case 'G': /* arm64: the stack is tagged */
			break;
		default:
			return !data.failed && !strchr(letters, 'R');
		}
	}
	return !data.failed;
}

static bool common_read(const struct cfi_records *records, uint64_t offset, struct cfi_common *ret)
{
	struct cursor at = cursor_at(records->section.data, offset), data;
	struct record record = record_read(records, &at);
	struct cursor *body = &record.body;
	uint8_t version = cursor_u8(body);
	const char *letters = cursor_string(body);

	if (!record.is_common || (version != 1 && version != 3 && version != 4))
		return false;
	/* The sizes of an address and of a segment selector. */
	if (version == 4 && cursor_uint(body, 2) != 8)
		return false;
	*ret = (struct cfi_common){ .pointer_encoding = DW_EH_PE_absptr };
	ret->code_alignment = cursor_uleb(body);
	ret->data_alignment = cursor_sleb(body);
	ret->return_column = version == 1 ? cursor_u8(body) : cursor_uleb(body);
	ret->has_augmentation_data = *letters == 'z';
	if (!ret->has_augmentation_data && letters[strspn(letters, "SBG")])
		return false;
	data = cursor_slice(body, ret->has_augmentation_data ? cursor_uleb(body) : 0);
	ret->program = *body;
	return augmentation_read(records, letters + ret->has_augmentation_data, data, ret);
}

static uint32_t common_find(struct parser *parser, uint64_t offset)
{
	struct cfi_records *records = parser->records;
	uint32_t id = interner_add(&parser->offsets, &offset, sizeof(offset));
	struct cfi_common common;

	if (id >= parser->commons.count) {
		bool readable = common_read(records, offset, &common);

		vector_push(&parser->commons, readable ? records->commons.count : UNREADABLE);
		if (readable)
			vector_push(&records->commons, common);
		return *vector_last(&parser->commons);
	}
	return parser->commons.items[id];
}

static void function_read(struct parser *parser, struct record record)
{
	struct cfi_records *records = parser->records;
	struct cfi_function function;
	const struct cfi_common *common;
	const GElf_Phdr *segment;
	uint64_t size;

	if (record.body.failed || record.is_common)
		return;
	function.common = common_find(parser, record.common_offset);
	if (function.common == UNREADABLE || !records->commons.items)
		return;
	common = &records->commons.items[function.common];
	function.start =
		cfi_read_pointer(&records->section, &record.body, common->pointer_encoding);
	size = read_number(&record.body, common->pointer_encoding);
	if (common->has_augmentation_data)
		cursor_bytes(&record.body, cursor_uleb(&record.body));
	function.program = record.body;

	/* A linker leaves the record of a function that it dropped at address zero. */
	segment = elf_code_segment(parser->file, function.start);
	if (record.body.failed || !function.start || !size || !segment ||
	    size > segment->p_vaddr + segment->p_filesz - function.start)
		return;
	function.end = function.start + size;
	vector_push(&records->functions, function);
}

static int function_compare(const void *a, const void *b)
{
	const struct cfi_function *first = a, *second = b;

	return first->start != second->start ?
		       COMPARE(first->start, second->start) :
		       COMPARE(first->program.position, second->program.position);
}

static void parser_finish(struct parser *parser)
{
	vector_sort(&parser->records->functions, function_compare);
	interner_deinit(&parser->offsets);
	vector_free(&parser->commons);
}

static void read_in_order(struct parser *parser, bool ends_at_terminator)
{
	for (struct cursor cursor = parser->records->section.data; cursor_left(&cursor);) {
		struct record record = record_read(parser->records, &cursor);

		if (record.body.failed && ends_at_terminator)
			break;
		function_read(parser, record);
	}
}

/* Also finds the records' section. The entries have failed if there are none. */
static bool index_open(struct parser *parser, struct index *ret)
{
	const GElf_Phdr *segment = elf_segment(parser->file, PT_GNU_EH_FRAME);
	struct elf_section *section = &parser->records->section;
	const uint8_t *head;

	if (!segment)
		return false;
	ret->section = (struct elf_section){ .data = elf_memory_at(parser->file, segment->p_vaddr),
					     .address = segment->p_vaddr };
	ret->entries = ret->section.data;
	head = cursor_bytes(&ret->entries, 4);
	if (!head || head[0] != 1)
		return false;
	section->address = cfi_read_pointer(&ret->section, &ret->entries, head[1]);
	section->data = elf_memory_at(parser->file, section->address);
	ret->count = cfi_read_pointer(&ret->section, &ret->entries, head[2]);
	ret->encoding = head[3];
	return true;
}

static void entry_read(struct parser *parser, const struct index *index, struct cursor *entry)
{
	const struct elf_section *section = &parser->records->section;
	struct cursor at;

	cfi_read_pointer(&index->section, entry, index->encoding);
	at = cursor_at(section->data, cfi_read_pointer(&index->section, entry, index->encoding) -
					      section->address);
	function_read(parser, record_read(parser->records, &at));
}

/* Without section headers, the index leads to the records. */
static void read_by_index(struct parser *parser)
{
	struct index index;

	if (!index_open(parser, &index))
		return;
	if (index.entries.failed)
		read_in_order(parser, true);
	for (; index.count && !index.entries.failed; index.count--)
		entry_read(parser, &index, &index.entries);
}

/* The number of index entries at or below @address, which is known to be at least @low. */
static size_t entries_up_to(const struct index *index, size_t low, uint64_t address)
{
	for (size_t high = index->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		struct cursor entry = cursor_at(index->entries, middle * USUAL_ENTRY_SIZE);

		if (cfi_read_pointer(&index->section, &entry, index->encoding) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool index_open_for_search(struct parser *parser, struct index *ret)
{
	parser->records->is_eh_frame = true;
	return index_open(parser, ret) && ret->encoding == USUAL_ENTRY_ENCODING && ret->count &&
	       ret->count <= cursor_left(&ret->entries) / USUAL_ENTRY_SIZE;
}

bool cfi_has_index(const struct elf_file *file)
{
	struct cfi_records records = {};
	struct index index;

	return index_open_for_search(&(struct parser){ .records = &records, .file = file }, &index);
}

/* Reads the index entries from @first to before @end, less those before *@next, which it moves. */
static void entries_read(struct parser *parser, const struct index *index, size_t first, size_t end,
			 size_t *next)
{
	for (*next = MAX(*next, first); *next < MIN(end, index->count); ++*next) {
		struct cursor entry = cursor_at(index->entries, *next * USUAL_ENTRY_SIZE);

		entry_read(parser, index, &entry);
	}
}

void cfi_records_near(struct cfi_records *records, const struct elf_file *file,
		      const struct u64_vector *addresses)
{
	_cleanup_(parser_finish) struct parser parser = { .records = records, .file = file };
	struct index index;
	size_t next = 0;

	if (!index_open_for_search(&parser, &index))
		return;
	vector_foreach(address, addresses) {
		size_t end = entries_up_to(&index, next, *address);

		entries_read(&parser, &index, MAX(end, 1) - 1, end, &next);
	}
}

void cfi_records_in(struct cfi_records *records, const struct elf_file *file,
		    const struct ranges *parts)
{
	_cleanup_(parser_finish) struct parser parser = { .records = records, .file = file };
	struct index index;
	size_t next = 0;

	if (!index_open_for_search(&parser, &index))
		return;
	vector_foreach(part, parts) {
		size_t before = entries_up_to(&index, 0, part->first);

		entries_read(&parser, &index, MAX(before, 1) - 1,
			     entries_up_to(&index, before, part->end) + 1, &next);
	}
}

void cfi_records_keep(struct cfi_records *records, const struct ranges *parts)
{
	size_t count = records->functions.count, kept = 0;
	uint64_t previous = 0;

	if (!parts)
		return;
	for (size_t i = 0; i < count; i++) {
		struct cfi_function function = records->functions.items[i];
		uint64_t next = i + 1 < count ? records->functions.items[i + 1].start : UINT64_MAX;

		if (ranges_overlap(parts, (struct range){ previous, next }))
			records->functions.items[kept++] = function;
		previous = function.start;
	}
	records->functions.count = kept;
}

void cfi_records_from_eh_frame(struct cfi_records *records, struct elf_file *file)
{
	_cleanup_(parser_finish) struct parser parser = { .records = records, .file = file };

	records->is_eh_frame = true;
	records->section = elf_section(file, ".eh_frame");
	read_in_order(&parser, false);
	if (!records->functions.count) {
		interner_deinit(&parser.offsets);
		parser.commons.count = 0;
		read_by_index(&parser);
	}
}

void cfi_records_from_debug_frame(struct cfi_records *records, struct elf_file *file)
{
	_cleanup_(parser_finish) struct parser parser = { .records = records, .file = file };

	records->section = elf_section(file, ".debug_frame");
	if (records->section.data.failed)
		records->section = elf_section(file, ".zdebug_frame");
	read_in_order(&parser, false);
}

void cfi_records_deinit(struct cfi_records *records)
{
	vector_free(&records->commons);
	vector_free(&records->functions);
}
