/* Names are those of .NET's stack traces without parameters, such as "Shop.Till.Price". */
#include "symbolize/dotnet/methods.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "bpf/abi/runtime.h"
#include "symbolize/dotnet/pe.h"

#define MAX_NESTING 16

/* Columns. */
#define TYPE_NAME 1
#define TYPE_NAMESPACE 2
#define TYPE_FIRST_METHOD 5
#define METHOD_NAME 3
#define NESTED_TYPE 0
#define NESTED_OWNER 1

static const char *type_string(const struct metadata *metadata, uint32_t type, uint32_t column)
{
	return metadata_string(metadata, metadata_cell(metadata, TABLE_TYPES, type, column));
}

/* The type that encloses @type, or 0. */
static uint32_t owner_find(const struct metadata *metadata, uint32_t type)
{
	uint32_t row = metadata_search(metadata, TABLE_NESTED_TYPES, NESTED_TYPE, type);

	return metadata_cell(metadata, TABLE_NESTED_TYPES, row, NESTED_TYPE) == type ?
		       metadata_cell(metadata, TABLE_NESTED_TYPES, row, NESTED_OWNER) :
		       0;
}

/* Appends the type's whole name and a dot. */
static void type_append(const struct metadata *metadata, uint32_t type, struct buffer *name)
{
	uint32_t chain[MAX_NESTING];
	size_t depth = 0;

	for (; type && depth < MAX_NESTING; type = owner_find(metadata, type))
		chain[depth++] = type;
	while (depth--) {
		const char *space = type_string(metadata, chain[depth], TYPE_NAMESPACE);

		buffer_printf(name, "%s%s%s.", space, *space ? "." : "",
			      type_string(metadata, chain[depth], TYPE_NAME));
	}
}

/* The body of an async method or an iterator Price is MoveNext of a nested type "<Price>d__1". */
static void name_append(const struct metadata *metadata, uint32_t row, struct buffer *name)
{
	const char *own =
		metadata_string(metadata, metadata_cell(metadata, TABLE_METHODS, row, METHOD_NAME));
	uint32_t type = metadata_search(metadata, TABLE_TYPES, TYPE_FIRST_METHOD, row);
	const char *machine = type_string(metadata, type, TYPE_NAME), *end = strrchr(machine, '>');

	/* With a table of pointers, a type's methods are not consecutive. */
	if (!row || row > metadata->tables[TABLE_METHODS].count ||
	    metadata->tables[TABLE_METHOD_POINTERS].count)
		return;
	if (text_equal(own, "MoveNext") && *machine == '<' && end && end[1] == 'd') {
		type_append(metadata, owner_find(metadata, type), name);
		/* The compiler has replaced the dots of an interface's name. */
		while (++machine < end)
			vector_push(name, *machine == '-' ? '.' : *machine);
	} else {
		type_append(metadata, type, name);
		buffer_append_string(name, own);
	}
	name->count = MIN(name->count, MAX_PART_CHARACTERS);
}

static void method_answer(const struct metadata *metadata, const struct metadata *pdb,
			  uint32_t version, struct cursor *queries, struct buffer *answers)
{
	_cleanup_(vector_freep) struct offset_lines by_il = {}, lines = {};
	_cleanup_(vector_freep) struct buffer name = {}, file = {};
	uint32_t row = cursor_u32(queries);
	struct cursor bounds = cursor_slice(queries, cursor_u32(queries));
	struct method_answer answer;

	name_append(metadata, row, &name);
	pdb_lines_read(pdb, row, &file, &by_il);
	code_lines_make(bounds, version, &by_il, &lines);
	answer = (struct method_answer){ .name_size = name.count,
					 .file_size = file.count,
					 .line_count = lines.count };
	vector_foreach(point, &by_il)
		if (point->line && (!answer.first_line || point->line < answer.first_line))
			answer.first_line = point->line;
	buffer_append(answers, &answer, sizeof(answer));
	buffer_append(answers, name.items, name.count);
	buffer_append(answers, file.items, file.count);
	buffer_append(answers, lines.items, lines.count * vector_item_size(&lines));
}

/* If @bytes are not the file's PDB, @pdb is left without rows. */
static bool pdb_load(const struct pe_file *file, struct cursor bytes, struct metadata *pdb)
{
	const uint8_t *guid = pe_pdb_guid(file);

	if (guid && metadata_init(pdb, bytes) && cursor_left(&pdb->pdb) >= PDB_GUID_SIZE &&
	    memcmp(pdb->pdb.position, guid, PDB_GUID_SIZE) == 0)
		return true;
	return metadata_init(pdb, cursor_over(NULL, 0));
}

int assembly_methods_name(struct cursor image, struct cursor pdb_image, struct cursor request,
			  struct buffer *answers)
{
	_cleanup_(vector_freep) struct buffer embedded = {};
	uint32_t version = cursor_u32(&request), stamp = cursor_u32(&request);
	struct metadata metadata, pdb;
	struct pe_file file;

	if (!pe_file_init(&file, image) || !metadata_init(&metadata, file.metadata))
		return -ENOEXEC;
	if (cursor_u32(&request) && stamp != file.stamp)
		return -ESTALE;
	if (!pdb_load(&file, pdb_image, &pdb)) {
		pe_embedded_pdb(&file, &embedded);
		pdb_load(&file, cursor_over(embedded.items, embedded.count), &pdb);
	}
	for (size_t i = 0; i < MAX_METHOD_QUERIES && cursor_left(&request) &&
			   answers->count < MAX_METHOD_ANSWERS_SIZE / 2;
	     i++)
		method_answer(&metadata, &pdb, version, &request, answers);
	return 0;
}
