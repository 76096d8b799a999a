#include "symbolize/runtimes/java_tables.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "symbolize/runtimes/machine.h"

/* The largest real table has about 1,000 entries, and libjvm about 1,000 constructors. */
#define MAX_ENTRIES 4096
#define MAX_CONSTRUCTORS 4096
#define MAX_GOT_WORDS 65536

/* They are linked in the order of their files' names, so that of vmStructs is among the last. */
#define MAX_CONSTRUCTORS_TRIED 256

/* In words. Each entry begins with a name. A field's entry goes on with the field's own. */
static const struct {
	const char *variable;
	size_t stride;
	size_t value;
} forms[JAVA_TABLES] = {
	[JAVA_FIELDS] = { "gHotSpotVMStructs", 6, 4 },
	[JAVA_TYPES] = { "gHotSpotVMTypes", 5, 4 },
	[JAVA_CONSTANTS] = { "gHotSpotVMIntConstants", 2, 1 },
};

#define FIELD_NAME 1
#define FIELD_IS_STATIC 3
#define FIELD_ADDRESS 5

static void store_apply(struct loaded_words *table, const struct store *store)
{
	uint64_t offset = store->address - table->address;

	if (offset >= 8 * table->words.count || offset % 8 + store->size > 8)
		return;
	if (store->is_known)
		memcpy((uint8_t *)table->words.items + offset, &store->value, store->size);
	else
		table->words.items[offset / 8] = JAVA_MISSING;
}

/* The variables that follow the table of fields have stores too, but no entry before its end. */
static bool stores_fill(const struct store_vector *stores, const struct loaded_words *fields)
{
	size_t count = 0;

	while (count < fields->words.count && fields->words.items[count])
		count += forms[JAVA_FIELDS].stride;
	vector_foreach(store, stores)
		if (store->address - fields->address <= 8 * count)
			return true;
	return false;
}

static void constructor_run(struct elf_file *file, struct loaded_words *tables)
{
	_cleanup_(loaded_words_deinit) struct loaded_words constructors = {}, got = {};
	_cleanup_(vector_freep) struct store_vector stores = {};
	struct elf_section section = elf_section(file, ".got");

	elf_load_words(file, elf_dynamic(file, DT_INIT_ARRAY),
		       MIN(elf_dynamic(file, DT_INIT_ARRAYSZ) / 8, MAX_CONSTRUCTORS),
		       &constructors);
	elf_load_words(file, section.address, MIN(cursor_left(&section.data) / 8, MAX_GOT_WORDS),
		       &got);
	for (size_t i = 1; i <= MIN(constructors.words.count, MAX_CONSTRUCTORS_TRIED); i++) {
		stores.count = 0;
		machine_list_stores(file, constructors.words.items[constructors.words.count - i],
				    &got, &stores);
		if (!stores_fill(&stores, &tables[JAVA_FIELDS]))
			continue;
		vector_foreach(store, &stores)
			for (size_t table = 0; table < JAVA_TABLES; table++)
				store_apply(&tables[table], store);
		return;
	}
}

static const char *string_at(const struct elf_file *file, uint64_t address)
{
	struct cursor text = elf_memory_at(file, address);

	text = cursor_slice(&text, MIN(cursor_left(&text), 256));
	return cursor_string(&text);
}

void java_tables_read(struct elf_file *file, struct java_tables *ret)
{
	struct loaded_words tables[JAVA_TABLES] = {};

	for (size_t i = 0; i < JAVA_TABLES; i++)
		elf_load_words(file,
			       elf_pointer_at(file, elf_variable(file, forms[i].variable).address),
			       MAX_ENTRIES * forms[i].stride, &tables[i]);
	constructor_run(file, tables);
	for (size_t i = 0; i < JAVA_TABLES; i++) {
		const struct u64_vector *words = &tables[i].words;

		for (size_t at = 0; at + forms[i].stride <= words->count && words->items[at];
		     at += forms[i].stride) {
			const uint64_t *entry = words->items + at;
			struct java_entry found = { .type = string_at(file, entry[0]),
						    .field = "",
						    .value = entry[forms[i].value] };

			if (i == JAVA_FIELDS)
				found.field = string_at(file, entry[FIELD_NAME]);
			if (i == JAVA_FIELDS && (uint32_t)entry[FIELD_IS_STATIC])
				found.value = entry[FIELD_ADDRESS];
			if (i == JAVA_CONSTANTS && found.value != JAVA_MISSING)
				found.value = (uint32_t)found.value;
			vector_push(&ret->entries[i], found);
		}
		loaded_words_deinit(&tables[i]);
	}
}

void java_tables_deinit(struct java_tables *tables)
{
	for (size_t i = 0; i < JAVA_TABLES; i++)
		vector_free(&tables->entries[i]);
}

static bool entry_has_name(const struct java_entry *entry, const char *name)
{
	name = text_after(name, entry->type);
	if (name && *entry->field)
		name = text_after(name, "::");
	return name && text_equal(name, entry->field);
}

uint64_t java_tables_find(const struct java_tables *tables, enum java_table table,
			  const char *names)
{
	_cleanup_(freep) char *copy = xstrdup(names);

	for (char *rest = copy, *name; (name = strsep(&rest, " "));)
		vector_foreach(entry, &tables->entries[table])
			if (entry_has_name(entry, name))
				return entry->value;
	return JAVA_MISSING;
}
