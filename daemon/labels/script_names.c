#include "daemon/labels/script_names.h"

#include <ctype.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define DIGITS "0123456789"

/* So many digits, or hexadecimal digits of both kinds, are a pid, a time or a hash. */
#define MADE_UP_DIGITS 5
#define MADE_UP_HEX_DIGITS 8

/* Each list has a space at both ends of every word. */
#define GENERIC_STEMS " __main__ app cli index main manage run server "
#define GENERIC_FOLDERS " app bin build current dist lib libs out releases sbin scripts src target "
#define SYSTEM_FOLDERS " etc home local opt root srv tmp usr var www "

static bool is_one_of(const char *list, const char *word, size_t length)
{
	_cleanup_(freep) char *spaced = xasprintf(" %.*s ", (int)length, word);

	return strstr(list, spaced);
}

bool name_is_made_up(const char *name)
{
	/* mktemp gives tmp.XXXXXXXXXX, and Python's tempfile tmpXXXXXXXX. */
	const char *random = text_after(name, "tmp.") ?: text_after(name, "tmp");

	if (random && strcspn(random, ".") >= 8)
		return true;
	for (const char *next = name; *next; next++) {
		size_t hex = strspn(next, DIGITS "abcdef");

		if (strspn(next, DIGITS) >= MADE_UP_DIGITS ||
		    (hex >= MADE_UP_HEX_DIGITS && strcspn(next, DIGITS) < hex))
			return true;
	}
	return false;
}

static bool is_version(const char *text)
{
	return isdigit((uint8_t)text[*text == 'v']);
}

/* Maven and Gradle call a jar NAME-VERSION.jar. */
static char *version_drop(const char *name)
{
	const char *extension = strrchr(name, '.');

	if (text_ends_with(name, ".jar") || text_ends_with(name, ".war"))
		for (const char *dash = strchr(name + 1, '-'); dash; dash = strchr(dash + 1, '-'))
			if (is_version(dash + 1))
				return xasprintf("%.*s%s", (int)(dash - name), name, extension);
	return xstrdup(name);
}

/* The innermost of @folders that could be a project's, or NULL. *@is_at_top if it ran out of them.
 */
static const char *project_find(const struct string_vector *folders, bool *is_at_top)
{
	size_t skipped = 0;

	*is_at_top = false;
	for (size_t i = folders->count; i--;) {
		const char *folder = folders->items[i];

		if (text_equal(folder, ".."))
			skipped++;
		else if (skipped)
			skipped--;
		else if (is_one_of(SYSTEM_FOLDERS, folder, strlen(folder)))
			return NULL;
		else if (!is_one_of(GENERIC_FOLDERS, folder, strlen(folder)) &&
			 !is_version(folder) && !name_is_made_up(folder))
			return folder;
	}
	*is_at_top = true;
	return NULL;
}

char *script_name(const char *path, bool *needs_directory)
{
	_cleanup_(vector_freep) struct string_vector parts = {};
	_cleanup_(freep) char *copy = NULL, *name = NULL;
	const char *project;

	*needs_directory = false;
	if (strlen(path) >= PATH_MAX || text_after(path, "/dev/fd/") ||
	    text_after(path, "/proc/") || text_equal(path, "/dev/stdin"))
		return NULL;
	copy = xstrdup(path);
	for (char *rest = copy, *part; (part = strsep(&rest, "/"));)
		if (*part && !text_equal(part, "."))
			vector_push(&parts, part);
	if (!parts.count)
		return NULL;
	name = version_drop(parts.items[--parts.count]);
	if (text_equal(name, "..") || name_is_made_up(name))
		return NULL;
	if (!is_one_of(GENERIC_STEMS, name, strcspn(name, ".")))
		return TAKE_PTR(name);
	project = project_find(&parts, needs_directory);
	*needs_directory &= *path != '/';
	return project ? xasprintf("%s/%s", project, name) : TAKE_PTR(name);
}
