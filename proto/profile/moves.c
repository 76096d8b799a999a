#include "proto/profile/moves.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/macros.h"
#include "proto/profile/paths.h"

/* Deeper folders are never taken for the root of a tree. */
#define MAX_ROOT_DEPTH 32

/* Two packages of one program often share a file name or two, such as __init__.py. */
#define MIN_VOTES 3

struct file {
	const char *path;
	uint32_t number;
	enum presence presence;
};

/* Numbers of folders. */
struct move {
	uint32_t from, to;
};

struct finder {
	const struct interner *paths;
	const struct file_use *uses;
	enum presence shared_as;  /* what a file on both sides counts as */
	struct interner folders;  /* each ends in a slash, or is empty */
	struct u64_vector flags;  /* by folder: the presences below it */
	struct u64_vector shared; /* by folder: the files below it that are on both sides */
	VECTOR(struct file) one_sided;
	struct interner moves;
	struct u64_vector votes;   /* by move: the pairs of files that suggest it */
	struct u64_vector targets; /* by folder: where it has moved to, plus 1 */
};

static void finder_deinit(struct finder *finder)
{
	interner_deinit(&finder->folders);
	vector_free(&finder->flags);
	vector_free(&finder->shared);
	vector_free(&finder->one_sided);
	interner_deinit(&finder->moves);
	vector_free(&finder->votes);
	vector_free(&finder->targets);
}

/* Steps from one folder of a path to the next. @end starts at the path, for the empty folder. */
static const char *folder_next(const char *end, size_t depth)
{
	const char *slash = depth < MAX_ROOT_DEPTH ? strchr(end, '/') : NULL;

	return slash ? slash + 1 : NULL;
}

static enum presence presence_of(const struct finder *finder, uint32_t number)
{
	enum presence presence = finder->uses[number].presence;

	return presence == IN_BOTH ? finder->shared_as : presence;
}

static void file_add(struct finder *finder, struct file file)
{
	size_t depth = 0;

	for (const char *end = file.path; end; end = folder_next(end, depth++)) {
		uint32_t folder = interner_add(&finder->folders, file.path, end - file.path);

		*u64_vector_at(&finder->flags, folder) |= file.presence;
		*u64_vector_at(&finder->shared, folder) +=
			finder->uses[file.number].presence == IN_BOTH;
	}
	if (file.presence != IN_BOTH)
		vector_push(&finder->one_sided, file);
}

static int file_compare(const void *a, const void *b)
{
	return path_compare_tails(((const struct file *)a)->path, ((const struct file *)b)->path);
}

/* How many components file @index shares with the one before it. */
static size_t overlap(const struct finder *finder, size_t index)
{
	const struct file *files = finder->one_sided.items;

	return index && index < finder->one_sided.count ?
		       path_shared_components(files[index - 1].path, files[index].path) :
		       0;
}

/* What precedes a file's last @shared components, or INTERNER_MISSING if both sides use that. */
static uint32_t root_find(struct finder *finder, const struct file *file, size_t shared)
{
	size_t size = path_tail(file->path, shared) - file->path;
	uint32_t root = interner_add(&finder->folders, file->path, size);

	return !size || *u64_vector_at(&finder->flags, root) == file->presence ? root :
										 INTERNER_MISSING;
}

/* A tree that is still in use is another release only if the same service has both. */
static bool may_be_paired(const struct finder *finder, const struct file *pair)
{
	uint32_t service = finder->uses[pair[0].number].service;

	return pair[0].presence != pair[1].presence &&
	       (finder->shared_as == IN_BOTH ||
		(service && service == finder->uses[pair[1].number].service));
}

/* Two files vote for a move if they are of different sides, and each is the other's best match. */
static void votes_count(struct finder *finder)
{
	vector_sort(&finder->one_sided, file_compare);
	for (size_t i = 1; i < finder->one_sided.count; i++) {
		const struct file *pair = &finder->one_sided.items[i - 1];
		size_t shared = overlap(finder, i), base = pair[1].presence == IN_BASE;
		struct move move;

		if (!may_be_paired(finder, pair) ||
		    shared <= MAX(overlap(finder, i - 1), overlap(finder, i + 1)))
			continue;
		move = (struct move){ .from = root_find(finder, &pair[base], shared),
				      .to = root_find(finder, &pair[!base], shared) };
		if (move.from != INTERNER_MISSING && move.to != INTERNER_MISSING)
			++*u64_vector_at(&finder->votes,
					 interner_add(&finder->moves, &move, sizeof(move)));
	}
}

/* Whether the roots may be two parts of one tree: the folder around both has an unmoved file. */
static bool is_within_one_tree(struct finder *finder, struct move move)
{
	const char *from = interner_get(&finder->folders, move.from);
	const char *to = interner_get(&finder->folders, move.to);
	size_t size = 0, depth = 0;
	uint64_t around;

	for (size_t i = 0; from[i] && from[i] == to[i]; i++)
		if (from[i] == '/' && depth++ < MAX_ROOT_DEPTH)
			size = i + 1;
	around = *u64_vector_at(&finder->shared, interner_find(&finder->folders, from, size));
	if (!*from || !*to)
		return around;
	return around > *u64_vector_at(&finder->shared, move.from) +
				*u64_vector_at(&finder->shared, move.to);
}

/* Accepts the moves that have enough votes. Returns a sentence about them, or NULL. */
static char *moves_accept(struct finder *finder)
{
	_cleanup_(vector_freep) struct u32_vector order = {};
	const struct move *first = NULL;
	size_t count = 0;

	u64_vector_rank(&finder->votes, &order);
	vector_foreach(number, &order) {
		const struct move *move = interner_get(&finder->moves, *number);

		if (*u64_vector_at(&finder->targets, move->from) ||
		    ((*u64_vector_at(&finder->votes, *number) < MIN_VOTES ||
		      finder->shared_as != IN_BOTH) &&
		     is_within_one_tree(finder, *move)))
			continue;
		*u64_vector_at(&finder->targets, move->from) = 1 + move->to;
		first = first ?: move;
		count++;
	}
	if (!first)
		return NULL;
	return xasprintf("the base's sources in '%s' are compared with those in '%s'%s",
			 (const char *)interner_get(&finder->folders, first->from),
			 (const char *)interner_get(&finder->folders, first->to),
			 count > 1 ? ", and other folders likewise" : "");
}

static uint32_t alias_find(struct finder *finder, const struct file *file)
{
	uint32_t alias = file->number;
	size_t depth = 0;

	for (const char *end = file->path; end; end = folder_next(end, depth++)) {
		uint64_t target =
			*u64_vector_at(&finder->targets, interner_find(&finder->folders, file->path,
								       end - file->path));
		_cleanup_(freep) char *moved = NULL;
		uint32_t found;

		if (!target)
			continue;
		moved = xasprintf("%s%s", (const char *)interner_get(&finder->folders, target - 1),
				  end);
		found = interner_find(finder->paths, moved, strlen(moved));
		if (found != INTERNER_MISSING && presence_of(finder, found) == IN_MAIN)
			alias = found;
	}
	return alias;
}

static char *pass_run(const struct interner *paths, const struct file_use *uses,
		      enum presence shared_as, uint32_t *aliases)
{
	_cleanup_(finder_deinit) struct finder finder = { .paths = paths,
							  .uses = uses,
							  .shared_as = shared_as };
	char *sentence;

	for (uint32_t i = 0; i < interner_count(paths); i++)
		if (uses[i].presence && interner_size(paths, i) && aliases[i] == i)
			file_add(&finder, (struct file){ .path = interner_get(paths, i),
							 .number = i,
							 .presence = presence_of(&finder, i) });
	votes_count(&finder);
	if (!interner_count(&finder.moves))
		return NULL;
	sentence = moves_accept(&finder);
	vector_foreach(file, &finder.one_sided)
		if (sentence && file->presence == IN_BASE)
			aliases[file->number] = alias_find(&finder, file);
	return sentence;
}

char *moves_find(const struct interner *paths, const struct file_use *uses, uint32_t *aliases)
{
	/* If a range has the deploy in it, the old release is on both sides, or the new one is. */
	static const enum presence passes[] = { IN_BOTH, IN_BASE, IN_MAIN };
	char *first = NULL;

	for (uint32_t i = 0; i < interner_count(paths); i++)
		aliases[i] = i;
	for (size_t i = 0; i < ARRAY_SIZE(passes); i++) {
		char *sentence = pass_run(paths, uses, passes[i], aliases);

		if (first)
			free(sentence);
		else
			first = sentence;
	}
	for (uint32_t i = 0; i < interner_count(paths); i++)
		aliases[i] = aliases[aliases[i]];
	return first;
}
