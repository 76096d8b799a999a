#include "proto/profile/moves.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/macros.h"
#include "proto/profile/paths.h"

/* Deeper folders are never taken for the root of a tree. */
#define MAX_ROOT_DEPTH 32

/* Two packages of one program often share a file name or two, such as __init__.py. */
#define MIN_VOTES 3

/* Beside enum presence, in a folder's flags: some file below it is on both sides. */
#define HAS_SHARED_FILE (IN_BOTH + 1)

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
	const uint8_t *presences;
	struct interner folders; /* each ends in a slash, or is empty */
	struct u64_vector flags; /* by folder */
	VECTOR(struct file) one_sided;
	struct interner moves;
	struct u64_vector votes;   /* by move: the pairs of files that suggest it */
	struct u64_vector targets; /* by folder: where it has moved to, plus 1 */
};

static void finder_deinit(struct finder *finder)
{
	interner_deinit(&finder->folders);
	vector_free(&finder->flags);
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

static void file_add(struct finder *finder, struct file file)
{
	size_t depth = 0;

	for (const char *end = file.path; end; end = folder_next(end, depth++))
		*u64_vector_at(&finder->flags,
			       interner_add(&finder->folders, file.path, end - file.path)) |=
			file.presence | (file.presence == IN_BOTH ? HAS_SHARED_FILE : 0);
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

/* Two files vote for a move if they are of different sides, and each is the other's best match. */
static void votes_count(struct finder *finder)
{
	vector_sort(&finder->one_sided, file_compare);
	for (size_t i = 1; i < finder->one_sided.count; i++) {
		const struct file *pair = &finder->one_sided.items[i - 1];
		size_t shared = overlap(finder, i), base = pair[1].presence == IN_BASE;
		struct move move;

		if (pair[0].presence == pair[1].presence ||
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

	for (size_t i = 0; from[i] && from[i] == to[i]; i++)
		if (from[i] == '/' && depth++ < MAX_ROOT_DEPTH)
			size = i + 1;
	return *u64_vector_at(&finder->flags, interner_find(&finder->folders, from, size)) &
	       HAS_SHARED_FILE;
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
		    (*u64_vector_at(&finder->votes, *number) < MIN_VOTES &&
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
		if (found != INTERNER_MISSING && finder->presences[found] == IN_MAIN)
			alias = found;
	}
	return alias;
}

char *moves_find(const struct interner *paths, const uint8_t *presences, uint32_t *aliases)
{
	_cleanup_(finder_deinit) struct finder finder = { .paths = paths, .presences = presences };
	char *sentence;

	for (uint32_t i = 0; i < interner_count(paths); i++) {
		aliases[i] = i;
		if (presences[i] && interner_size(paths, i))
			file_add(&finder, (struct file){ .path = interner_get(paths, i),
							 .number = i,
							 .presence = presences[i] });
	}
	votes_count(&finder);
	if (!interner_count(&finder.moves))
		return NULL;
	sentence = moves_accept(&finder);
	vector_foreach(file, &finder.one_sided)
		if (sentence && file->presence == IN_BASE)
			aliases[file->number] = alias_find(&finder, file);
	return sentence;
}
