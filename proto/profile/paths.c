#include "proto/profile/paths.h"

#include "base/macros.h"

void path_normalize(const char *path, struct buffer *out)
{
	size_t fixed; /* the root and any leading "..", which no later ".." removes */

	out->count = 0;
	if (*path == '/')
		vector_push(out, '/');
	fixed = out->count;
	for (size_t size; *path; path += size + (path[size] == '/')) {
		bool is_parent;

		size = strcspn(path, "/");
		is_parent = size == 2 && path[0] == '.' && path[1] == '.';
		if (!size || (size == 1 && *path == '.'))
			continue;
		if (is_parent && out->count > fixed) {
			while (out->count > fixed && out->items[--out->count] != '/')
				;
			continue;
		}
		if (out->count && *vector_last(out) != '/')
			vector_push(out, '/');
		buffer_append(out, path, size);
		fixed = is_parent ? out->count : fixed;
	}
}

/* The byte that is @distance before the end. The start of a path reads as a slash, and then 0. */
static int byte_from_end(const char *path, size_t length, size_t distance)
{
	return distance < length  ? (uint8_t)path[length - 1 - distance] :
	       distance == length ? '/' :
				    0;
}

/* Returns the order, and counts the components that end both paths. */
static int tails_walk(const char *a, const char *b, size_t *shared)
{
	size_t a_length = strlen(a), b_length = strlen(b);

	*shared = 0;
	for (size_t i = 0;; i++) {
		int first = byte_from_end(a, a_length, i), second = byte_from_end(b, b_length, i);

		if (first != second || !first)
			return COMPARE(first, second);
		*shared += first == '/';
	}
}

int path_compare_tails(const char *a, const char *b)
{
	size_t shared;

	return tails_walk(a, b, &shared);
}

size_t path_shared_components(const char *a, const char *b)
{
	size_t shared;

	tails_walk(a, b, &shared);
	return shared;
}

const char *path_tail(const char *path, size_t count)
{
	for (const char *at = path + strlen(path); at > path; at--)
		if (at[-1] == '/' && !--count)
			return at;
	return path;
}
