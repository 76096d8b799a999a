#include "daemon/views/toucher.h"

#include "base/text.h"
#include "proto/profile/origin.h"

static bool is_of_program(const struct function_row *row)
{
	static const char *const libraries[] = { "libc.so",	"libc-",      "ld-",
						 "libstdc++",	"libc++",     "libjemalloc",
						 "libtcmalloc", "libmimalloc" };

	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++)
		if (text_after(row->module, libraries[i]))
			return false;
	return row->kind != FRAME_KIND_GAP &&
	       !(row->kind == FRAME_KIND_GO && text_after(row->name, "runtime."));
}

size_t toucher_find(const struct function_table *table, const struct u32_vector *stack)
{
	for (size_t i = 0; i < stack->count; i++) {
		const struct function_row *row = &table->rows.items[stack->items[i]];

		/* A name in brackets is the runtime's own work, such as a collection. */
		if (frame_kind_is_interpreted(row->kind) && *row->name != '[')
			return i;
	}
	for (size_t i = 0; i < stack->count; i++)
		if (is_of_program(&table->rows.items[stack->items[i]]))
			return i;
	return 0;
}
