#include "daemon/host/runtimes/definition_set.h"

void definition_set_deinit(struct definition_set *set)
{
	interner_deinit(&set->keys);
	vector_free(&set->meanings);
	for (size_t i = 0; i < MEANINGS; i++)
		interner_deinit(&set->kept[i]);
	interner_deinit(&set->files);
}

size_t definition_set_memory(const struct definition_set *set)
{
	size_t size = interner_memory(&set->keys) + set->meanings.capacity * sizeof(uint32_t) +
		      interner_memory(&set->files);

	for (size_t i = 0; i < MEANINGS; i++)
		size += interner_memory(&set->kept[i]);
	return size;
}

void definition_set_add(struct definition_set *set, uint64_t key, enum meaning meaning,
			const void *data, size_t size)
{
	uint32_t number = interner_add(&set->keys, &key, sizeof(key));

	if (number == set->meanings.count)
		vector_push(&set->meanings, 0);
	set->meanings.items[number] =
		interner_add(&set->kept[meaning], data, size) * MEANINGS + meaning;
}

void definition_set_add_text(struct definition_set *set, uint64_t key, enum runtime_kind kind,
			     struct function_text *text, struct buffer *scratch)
{
	struct kept_code code = { text->lines.count, text->scopes.count };
	struct kept_function function = { .kind = kind,
					  .first_line = MAX(text->first_line, 0),
					  .row_count = text->lines.count };

	scratch->count = 0;
	if (code.scope_count) {
		buffer_append(scratch, &code, sizeof(code));
	} else {
		function.file = interner_add_string(&set->files, buffer_string(&text->file));
		buffer_append(scratch, &function, sizeof(function));
	}
	buffer_append(scratch, text->lines.items, text->lines.count * sizeof(struct line_row));
	buffer_append(scratch, text->scopes.items, text->scopes.count * sizeof(struct code_scope));
	buffer_append(scratch, text->name.items, text->name.count);
	definition_set_add(set, key, code.scope_count ? MEANS_CODE : MEANS_FUNCTION, scratch->items,
			   scratch->count);
}

void definition_set_copy(struct definition_set *set, const struct definition_set *from,
			 uint64_t key, struct buffer *scratch)
{
	struct definition found = definition_set_find(from, key, MEANS_FUNCTION);
	struct kept_function *function;

	scratch->count = 0;
	buffer_append(scratch, found.data, found.size);
	function = (struct kept_function *)scratch->items;
	function->file =
		interner_add_string(&set->files, interner_get(&from->files, function->file));
	definition_set_add(set, key, MEANS_FUNCTION, function, found.size);
}

struct definition definition_set_find(const struct definition_set *set, uint64_t key,
				      enum meaning meaning)
{
	uint32_t number = interner_find(&set->keys, &key, sizeof(key));

	if (number == INTERNER_MISSING || set->meanings.items[number] % MEANINGS != meaning)
		return (struct definition){};
	number = set->meanings.items[number] / MEANINGS;
	return (struct definition){ interner_get(&set->kept[meaning], number),
				    interner_size(&set->kept[meaning], number), number };
}
