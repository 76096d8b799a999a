#include "proto/profile/moves.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/macros.h"
#include "base/text.h"
#include "proto/profile/paths.h"

/* Deeper folders are never taken for the root of a tree. */
#define MAX_ROOT_DEPTH 32

/* Two packages of one program often share a file name or two, such as __init__.py. */
#define MIN_VOTES 3

/* Of two releases that overlap, the newer has this much more of its samples on the main side. */
#define MIN_SHIFT 0.25

struct file {
	const char *path;
	uint32_t number;
	const struct file_use *use;
};

/* Numbers of folders. */
struct move {
	uint32_t from, to;
};

/* What is below a folder. */
struct folder {
	enum presence presence;
	uint64_t shared; /* files that are on both sides */
	double main_weight, weight;
	uint32_t target; /* where it has moved to, plus 1 */
};

struct finder {
	const struct interner *paths;
	const struct file_use *uses;
	/* A range may have the deploy in it, so that one release or both are on both sides. */
	bool may_overlap;
	struct interner names; /* of folders; each ends in a slash, or is empty */
	VECTOR(struct folder) folders;
	VECTOR(struct file) files; /* those that may have moved */
	struct interner moves;
	struct u64_vector votes; /* by move: the pairs of files that suggest it */
};

static void finder_deinit(struct finder *finder)
{
	interner_deinit(&finder->names);
	vector_free(&finder->folders);
	vector_free(&finder->files);
	interner_deinit(&finder->moves);
	vector_free(&finder->votes);
}

/* Steps from one folder of a path to the next. @end starts at the path, for the empty folder. */
static const char *folder_next(const char *end, size_t depth)
{
	const char *slash = depth < MAX_ROOT_DEPTH ? strchr(end, '/') : NULL;

	return slash ? slash + 1 : NULL;
}

static uint32_t folder_add(struct finder *finder, const char *path, size_t size)
{
	uint32_t number = interner_add(&finder->names, path, size);

	if (number == finder->folders.count)
		vector_push(&finder->folders, (struct folder){});
	return number;
}

static struct folder *folder_of(struct finder *finder, const char *path, size_t size)
{
	uint32_t number = folder_add(finder, path, size);

	return &finder->folders.items[number];
}

static void file_add(struct finder *finder, struct file file)
{
	size_t depth = 0;

	for (const char *end = file.path; end; end = folder_next(end, depth++)) {
		struct folder *folder = folder_of(finder, file.path, end - file.path);

		folder->presence |= file.use->presence;
		folder->shared += file.use->presence == IN_BOTH;
		folder->main_weight += file.use->main_weight;
		folder->weight += file.use->weight;
	}
	if (file.use->presence != IN_BOTH || finder->may_overlap)
		vector_push(&finder->files, file);
}

static int file_compare(const void *a, const void *b)
{
	return path_compare_tails(((const struct file *)a)->path, ((const struct file *)b)->path);
}

/* How many components file @index shares with the one before it. */
static size_t overlap(const struct finder *finder, size_t index)
{
	const struct file *files = finder->files.items;

	return index && index < finder->files.count ?
		       path_shared_components(files[index - 1].path, files[index].path) :
		       0;
}

/* The folder that precedes a file's last @shared components. */
static uint32_t root_find(struct finder *finder, const struct file *file, size_t shared)
{
	return folder_add(finder, file->path, path_tail(file->path, shared) - file->path);
}

static const char *folder_name(const struct finder *finder, uint32_t folder)
{
	return interner_get(&finder->names, folder);
}

static double main_share(const struct finder *finder, uint32_t number)
{
	const struct folder *folder = &finder->folders.items[number];

	return folder->main_weight / (folder->weight ?: 1);
}

static bool is_only(const struct finder *finder, uint32_t root, enum presence presence)
{
	return !*folder_name(finder, root) || finder->folders.items[root].presence == presence;
}

/* Whether each root is on one side alone. */
static bool is_clean(const struct finder *finder, const struct file *pair, struct move *move)
{
	if (pair[0].use->presence == IN_MAIN)
		*move = (struct move){ .from = move->to, .to = move->from };
	return pair[0].use->presence != pair[1].use->presence &&
	       is_only(finder, move->from, IN_BASE) && is_only(finder, move->to, IN_MAIN);
}

/* Whether one service runs the same code from two roots, and one takes over from the other. */
static bool is_takeover(const struct finder *finder, const struct file *pair, struct move *move)
{
	const char *first = folder_name(finder, move->from),
		   *second = folder_name(finder, move->to);
	double shift = main_share(finder, move->to) - main_share(finder, move->from);

	if (shift < 0)
		*move = (struct move){ .from = move->to, .to = move->from };
	return pair[0].use->service && pair[0].use->service == pair[1].use->service &&
	       pair[0].use->hottest == pair[1].use->hottest && __builtin_fabs(shift) >= MIN_SHIFT &&
	       !text_after(first, second) && !text_after(second, first);
}

/* Two files may vote for a move if each is the other's best match. */
static void votes_count(struct finder *finder)
{
	vector_sort(&finder->files, file_compare);
	for (size_t i = 1; i < finder->files.count; i++) {
		const struct file *pair = &finder->files.items[i - 1];
		size_t shared = overlap(finder, i);
		struct move move;

		if (shared <= MAX(overlap(finder, i - 1), overlap(finder, i + 1)))
			continue;
		move.from = root_find(finder, &pair[0], shared);
		move.to = root_find(finder, &pair[1], shared);
		if ((finder->may_overlap ? is_takeover : is_clean)(finder, pair, &move))
			++*u64_vector_at(&finder->votes,
					 interner_add(&finder->moves, &move, sizeof(move)));
	}
}

/* Whether the roots may be two parts of one tree: the folder around both has an unmoved file. */
static bool is_within_one_tree(struct finder *finder, struct move move)
{
	const char *from = folder_name(finder, move.from), *to = folder_name(finder, move.to);
	uint64_t inside = *from && *to ? finder->folders.items[move.from].shared +
						 finder->folders.items[move.to].shared :
					 0;
	size_t size = 0, depth = 0;

	for (size_t i = 0; from[i] && from[i] == to[i]; i++)
		if (from[i] == '/' && depth++ < MAX_ROOT_DEPTH)
			size = i + 1;
	return finder->folders.items[interner_find(&finder->names, from, size)].shared > inside;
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

		if (finder->folders.items[move->from].target ||
		    ((*u64_vector_at(&finder->votes, *number) < MIN_VOTES || finder->may_overlap) &&
		     is_within_one_tree(finder, *move)))
			continue;
		finder->folders.items[move->from].target = 1 + move->to;
		first = first ?: move;
		count++;
	}
	if (!first)
		return NULL;
	return xasprintf("the base's sources in '%s' are compared with those in '%s'%s",
			 folder_name(finder, first->from), folder_name(finder, first->to),
			 count > 1 ? ", and other folders likewise" : "");
}

static uint32_t alias_find(struct finder *finder, const struct file *file)
{
	uint32_t alias = file->number;
	size_t depth = 0;

	for (const char *end = file->path; end; end = folder_next(end, depth++)) {
		uint32_t target = folder_of(finder, file->path, end - file->path)->target, found;
		_cleanup_(freep) char *moved = NULL;

		if (!target)
			continue;
		moved = xasprintf("%s%s", folder_name(finder, target - 1), end);
		found = interner_find(finder->paths, moved, strlen(moved));
		if (found != INTERNER_MISSING &&
		    (finder->may_overlap || finder->uses[found].presence == IN_MAIN))
			alias = found;
	}
	return alias;
}

static char *pass_run(const struct interner *paths, const struct file_use *uses, bool may_overlap,
		      uint32_t *aliases)
{
	_cleanup_(finder_deinit) struct finder finder = { .paths = paths,
							  .uses = uses,
							  .may_overlap = may_overlap };
	char *sentence;

	for (uint32_t i = 0; i < interner_count(paths); i++)
		if (uses[i].presence && interner_size(paths, i) && aliases[i] == i)
			file_add(&finder, (struct file){ .path = interner_get(paths, i),
							 .number = i,
							 .use = &uses[i] });
	votes_count(&finder);
	if (!interner_count(&finder.moves))
		return NULL;
	sentence = moves_accept(&finder);
	vector_foreach(file, &finder.files)
		if (sentence && (may_overlap || file->use->presence == IN_BASE))
			aliases[file->number] = alias_find(&finder, file);
	return sentence;
}

char *moves_find(const struct interner *paths, const struct file_use *uses, uint32_t *aliases)
{
	_cleanup_(freep) char *clean = NULL, *overlapping = NULL;

	for (uint32_t i = 0; i < interner_count(paths); i++)
		aliases[i] = i;
	clean = pass_run(paths, uses, false, aliases);
	overlapping = pass_run(paths, uses, true, aliases);
	for (uint32_t i = 0; i < interner_count(paths); i++)
		aliases[i] = aliases[aliases[i]];
	return clean ? TAKE_PTR(clean) : TAKE_PTR(overlapping);
}
