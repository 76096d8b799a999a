#include "proto/profile/functions.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/identity.h"
#include "proto/profile/paths.h"

static const char no_stack[] = "[no stack]";

/* The first two fields are for a process or a marker, and the others for a function. */
struct row_key {
	const char *name;
	uint64_t kind;
	uint32_t function;
	uint32_t module;
};

void function_table_init(struct function_table *table, const struct profile *profile,
			 enum function_key key)
{
	*table = (struct function_table){ .profile = profile, .key = key };
	variants_init(&table->variants, profile);
	table->identities = identities_find(&table->variants);
	table->rows_by_variant = xcalloc(table->variants.all.count, sizeof(uint32_t));
}

void function_table_deinit(struct function_table *table)
{
	variants_deinit(&table->variants);
	free(table->identities);
	free(table->rows_by_variant);
	interner_deinit(&table->keys);
	vector_free(&table->rows);
	vector_foreach(qualifier, &table->qualifiers)
		free(*qualifier);
	vector_free(&table->qualifiers);
}

static void module_add(struct function_row *row, const char *module)
{
	if (!*module || text_equal(row->module, module) || text_equal(row->second_module, module))
		return;
	if (!*row->module)
		row->module = module;
	else if (!*row->second_module)
		row->second_module = module;
	else
		row->has_more_modules = true;
}

static uint32_t row_add(struct function_table *table, struct row_key key, struct function_row row)
{
	uint32_t number = interner_add(&table->keys, &key, sizeof(key));

	if (number == table->rows.count)
		vector_push(&table->rows, row);
	else
		module_add(&table->rows.items[number], row.module);
	return number;
}

uint32_t function_table_add(struct function_table *table, const char *name, enum frame_kind kind)
{
	return row_add(table, (struct row_key){ .name = name, .kind = kind },
		       (struct function_row){ .name = name,
					      .file = "",
					      .qualifier = "",
					      .module = "",
					      .second_module = "",
					      .has_more_modules = false,
					      .kind = kind });
}

static const char *qualifier_make(struct function_table *table, const char *file,
				  struct identity identity)
{
	if (!identity.line)
		return identity.qualifier_components ?
			       path_tail(file, identity.qualifier_components) :
			       "";
	vector_push(&table->qualifiers,
		    xasprintf("%s:%u", path_tail(file, identity.qualifier_components ?: 1),
			      identity.line));
	return *vector_last(&table->qualifiers);
}

static uint32_t variant_add(struct function_table *table, uint32_t number)
{
	const struct variants *variants = &table->variants;
	const struct variant *variant = &variants->all.items[number];
	struct identity identity = table->identities[number];
	const char *file = interner_get(&variants->files, identity.file);

	return row_add(
		table,
		(struct row_key){ .function = identity.function,
				  .module = table->key == BY_FUNCTION ? 0 : variant->module },
		(struct function_row){ .name = profile_string(table->profile, variant->name),
				       .file = file,
				       .qualifier = qualifier_make(table, file, identity),
				       .module = interner_get(&variants->modules, variant->module),
				       .second_module = "",
				       .kind = variants->all.items[identity.function].kind });
}

void function_table_stack(struct function_table *table, const struct profile_sample *sample,
			  struct u32_vector *stack)
{
	const struct variants *variants = &table->variants;

	stack->count = 0;
	for (size_t i = 0; i < sample->depth; i++) {
		const size_t *start = &variants->starts[sample->locations[i]];

		for (size_t j = start[0]; j < start[1]; j++) {
			uint32_t *row = &table->rows_by_variant[variants->numbers.items[j]];

			*row = *row ?: 1 + variant_add(table, variants->numbers.items[j]);
			vector_push(stack, *row - 1);
		}
	}
	if (!stack->count)
		vector_push(stack, function_table_add(table, no_stack, FRAME_KIND_GAP));
}

void function_row_label(const struct function_row *row, struct buffer *out)
{
	buffer_append_string(out, row->name);
	if (*row->qualifier)
		buffer_printf(out, " (%s)", row->qualifier);
}

void function_row_modules(const struct function_row *row, struct buffer *out)
{
	buffer_append_string(out, row->module);
	if (*row->second_module)
		buffer_printf(out, ", %s%s", row->second_module,
			      row->has_more_modules ? ", ..." : "");
}
