/* A union-find over variants, which each rule in turn joins further. */
#include "proto/profile/identity.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/paths.h"

/* A group's slot holds 0, one number plus 1, or this if several numbers were offered. */
#define SEVERAL UINT32_MAX

struct set {
	uint32_t parent;
	uint32_t file;	  /* this and @presence are valid in a root */
	uint8_t presence; /* enum presence */
	bool is_unit;	  /* the file is a translation unit */
};

struct joiner {
	const struct variants *variants;
	struct set *sets;
	uint32_t count;
};

struct group_key {
	uint32_t name, language, place, start_line;
};

struct group {
	uint32_t slots[2];
};

struct groups {
	struct interner keys;
	VECTOR(struct group) all;
};

static void groups_deinit(struct groups *groups)
{
	interner_deinit(&groups->keys);
	vector_free(&groups->all);
}

/* The slots of a group, valid until the next call. */
static uint32_t *group_slots(struct groups *groups, struct group_key key)
{
	uint32_t number = interner_add(&groups->keys, &key, sizeof(key));

	if (number == groups->all.count)
		vector_push(&groups->all, (struct group){});
	return groups->all.items[number].slots;
}

static void slot_offer(uint32_t *slot, uint32_t number)
{
	*slot = !*slot || *slot == number + 1 ? number + 1 : SEVERAL;
}

static bool slot_has_one(uint32_t slot)
{
	return slot && slot != SEVERAL;
}

static uint32_t root_of(const struct joiner *joiner, uint32_t number)
{
	struct set *sets = joiner->sets;

	while (sets[number].parent != number)
		number = sets[number].parent = sets[sets[number].parent].parent;
	return number;
}

/* The set with the better file stays the root. Two translation units are never joined. */
static void join(const struct joiner *joiner, uint32_t first, uint32_t second)
{
	struct set *kept = &joiner->sets[root_of(joiner, first)];
	struct set *other = &joiner->sets[root_of(joiner, second)], *swapped = kept;

	if (kept->is_unit && other->is_unit && kept->file != other->file)
		return;
	if (!kept->is_unit && (other->is_unit || !kept->file)) {
		kept = other;
		other = swapped;
	}
	kept->presence |= other->presence;
	other->parent = kept->parent;
}

/* Joins a variant to the first one that was offered to @slot. */
static void join_first(const struct joiner *joiner, uint32_t *slot, uint32_t number)
{
	*slot = *slot ?: number + 1;
	join(joiner, *slot - 1, number);
}

/* A compiled function without a file looks like C, whatever it was written in. */
static enum frame_kind language_of(const struct variant *variant)
{
	return variant->kind == FRAME_KIND_GO || variant->kind == FRAME_KIND_RUST ?
		       FRAME_KIND_NATIVE :
		       variant->kind;
}

static bool is_compiled(const struct variant *variant)
{
	return language_of(variant) == FRAME_KIND_KERNEL ||
	       (language_of(variant) == FRAME_KIND_NATIVE && variant->module);
}

/* The kernel counts as one module, since folded text does not say which it was. */
static struct group_key key_by_module(const struct variant *variant, uint32_t start_line)
{
	return (struct group_key){ .name = variant->name,
				   .language = language_of(variant),
				   .place =
					   variant->kind == FRAME_KIND_KERNEL ? 0 : variant->module,
				   .start_line = start_line };
}

/* Two translation units can have static functions with the same name and the same line. */
static bool is_translation_unit(const char *path)
{
	static const char *const extensions[] = { ".c", ".cc", ".cpp", ".cxx", ".c++", ".C",
						  ".m", ".mm", ".cu",  ".s",   ".S" };

	for (size_t i = 0; i < ARRAY_SIZE(extensions); i++)
		if (text_ends_with(path, extensions[i]))
			return true;
	return false;
}

/* The lines of one compiled function share its first line, whichever file they are from. */
static void definitions_join(const struct joiner *joiner)
{
	enum {
		UNIT,
		FIRST
	};
	_cleanup_(groups_deinit) struct groups groups = {};
	const struct variant *all = joiner->variants->all.items;

	for (uint32_t i = 0; i < joiner->count; i++)
		if (joiner->sets[i].is_unit)
			slot_offer(&group_slots(&groups,
						key_by_module(&all[i], all[i].start_line))[UNIT],
				   all[i].file);
	for (uint32_t i = 0; i < joiner->count; i++) {
		uint32_t *slots;

		if (!is_compiled(&all[i]) || (!all[i].file && !all[i].start_line))
			continue;
		slots = group_slots(&groups, key_by_module(&all[i], all[i].start_line));
		if (slot_has_one(slots[UNIT]) || (!slots[UNIT] && all[i].start_line))
			join_first(joiner, &slots[FIRST], i);
	}
}

/* Lines move between builds, so in a comparison a file's anonymous functions are one. */
static uint32_t telling_line(const struct variants *variants, uint32_t number)
{
	const struct variant *variant = &variants->all.items[number];

	return variant->is_anonymous && variant->file && !variants->presences ?
		       variant->start_line :
		       0;
}

/* Joins equal names in one file, whatever the module and line, so two builds can be compared. */
static void files_join(const struct joiner *joiner)
{
	_cleanup_(groups_deinit) struct groups groups = {};
	const struct variant *all = joiner->variants->all.items;

	for (uint32_t i = 0; i < joiner->count; i++) {
		struct group_key key = { .name = all[i].name,
					 .language = language_of(&all[i]),
					 .place = all[i].file,
					 .start_line = telling_line(joiner->variants, i) };

		if (all[i].file)
			join_first(joiner, group_slots(&groups, key), i);
	}
}

/* Code without a file belongs to its module's function of that name, if there is just one. */
static void fileless_join(const struct joiner *joiner)
{
	enum {
		WITH_FILE,
		FIRST
	};
	_cleanup_(groups_deinit) struct groups groups = {};
	const struct variant *all = joiner->variants->all.items;

	for (uint32_t i = 0; i < joiner->count; i++)
		if (all[i].file && is_compiled(&all[i]))
			slot_offer(&group_slots(&groups, key_by_module(&all[i], 0))[WITH_FILE],
				   root_of(joiner, i));
	for (uint32_t i = 0; i < joiner->count; i++) {
		uint32_t *slots;

		if (joiner->sets[root_of(joiner, i)].file)
			continue;
		slots = group_slots(&groups, key_by_module(&all[i], 0));
		join_first(joiner, &slots[slot_has_one(slots[WITH_FILE]) ? WITH_FILE : FIRST], i);
	}
}

/* A stripped program may be called app-1.2 in the base and app-1.3 on the main side. */
static void renamed_modules_join(const struct joiner *joiner)
{
	_cleanup_(groups_deinit) struct groups groups = {};
	const struct variants *variants = joiner->variants;

	for (uint32_t i = 0; i < joiner->count; i++) {
		const struct variant *variant = &variants->all.items[i];
		uint8_t presence = joiner->sets[i].presence;
		struct group_key key = { .name = variant->name,
					 .language = variant->kind == FRAME_KIND_KERNEL };

		if (joiner->sets[i].parent == i && presence && presence != IN_BOTH &&
		    (!variant->module || variants->module_presences[variant->module] != IN_BOTH))
			slot_offer(&group_slots(&groups, key)[presence == IN_BASE], i);
	}
	vector_foreach(group, &groups.all) {
		uint32_t main = group->slots[0], base = group->slots[1];

		if (slot_has_one(main) && slot_has_one(base) &&
		    !(joiner->sets[main - 1].file && joiner->sets[base - 1].file))
			join(joiner, base - 1, main - 1);
	}
}

struct namesake {
	uint32_t name, language, root;
	const char *path;
};

static int name_compare(const struct namesake *a, const struct namesake *b)
{
	return COMPARE(a->name, b->name) ?: COMPARE(a->language, b->language);
}

static int namesake_compare(const void *first, const void *second)
{
	const struct namesake *a = first, *b = second;

	return name_compare(a, b) ?: path_compare_tails(a->path, b->path);
}

/* Sets qualifier_components for the roots. */
static void namesakes_tell_apart(const struct joiner *joiner, struct identity *identities)
{
	_cleanup_(vector_freep) VECTOR(struct namesake) roots = {};
	const struct variants *variants = joiner->variants;

	for (uint32_t i = 0; i < joiner->count; i++)
		if (joiner->sets[i].parent == i && joiner->sets[i].file)
			vector_push(
				&roots,
				(struct namesake){ .name = variants->all.items[i].name,
						   .language = language_of(&variants->all.items[i]),
						   .root = i,
						   .path = interner_get(&variants->files,
									joiner->sets[i].file) });
	vector_sort(&roots, namesake_compare);
	for (size_t i = 1; i < roots.count; i++) {
		const struct namesake *a = &roots.items[i - 1], *b = a + 1;
		uint32_t *earlier = &identities[a->root].qualifier_components, needed;

		if (name_compare(a, b))
			continue;
		needed = a->path == b->path ? *earlier :
					      1 + path_shared_components(a->path, b->path);
		*earlier = MAX(*earlier, needed);
		identities[b->root].qualifier_components = needed;
	}
	for (size_t i = roots.count; i-- > 1;)
		if (!name_compare(&roots.items[i - 1], &roots.items[i]) &&
		    roots.items[i - 1].path == roots.items[i].path)
			identities[roots.items[i - 1].root].qualifier_components =
				identities[roots.items[i].root].qualifier_components;
}

struct identity *identities_find(const struct variants *variants)
{
	_cleanup_(freep) struct set *sets = xcalloc(variants->all.count, sizeof(*sets));
	struct identity *identities = xcalloc(variants->all.count, sizeof(*identities));
	const struct joiner joiner = { .variants = variants,
				       .sets = sets,
				       .count = variants->all.count };

	for (uint32_t i = 0; i < joiner.count; i++) {
		const struct variant *variant = &variants->all.items[i];

		sets[i] = (struct set){
			.parent = i,
			.file = variant->file,
			.presence = variants->presences ? variants->presences[i] : IN_MAIN,
			.is_unit =
				variant->kind != FRAME_KIND_GO && is_compiled(variant) &&
				is_translation_unit(interner_get(&variants->files, variant->file)),
		};
	}
	definitions_join(&joiner);
	files_join(&joiner);
	fileless_join(&joiner);
	if (variants->presences)
		renamed_modules_join(&joiner);
	namesakes_tell_apart(&joiner, identities);
	for (uint32_t i = 0; i < joiner.count; i++) {
		uint32_t root = root_of(&joiner, i);

		identities[i] = (struct identity){ .function = root,
						   .file = sets[root].file,
						   .line = telling_line(variants, root),
						   .qualifier_components =
							   identities[root].qualifier_components };
	}
	return identities;
}
