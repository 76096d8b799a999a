#include "daemon/inspect/proc_maps.h"

#include <sys/sysmacros.h>

#include "base/text.h"

#define DELETED " (deleted)"

static uint64_t field_read(char **rest, int base, char separator)
{
	uint64_t value = strtoull(*rest, rest, base);

	*rest += **rest == separator;
	return value;
}

bool map_entry_parse(char *line, struct map_entry *ret)
{
	uint64_t major, minor;

	ret->start = field_read(&line, 16, '-');
	ret->end = field_read(&line, 16, ' ');
	if (strnlen(line, 5) < 5 || line[2] != 'x' || ret->start >= ret->end)
		return false;
	line += 5;
	ret->offset = field_read(&line, 16, ' ');
	major = field_read(&line, 16, ':');
	minor = field_read(&line, 16, ' ');
	ret->device = makedev(major, minor);
	ret->inode = field_read(&line, 10, ' ');
	line += strspn(line, " ");
	line[strcspn(line, "\n")] = 0;
	ret->path = line;
	return true;
}

bool map_entry_is_anonymous(const struct map_entry *entry)
{
	if (!entry->inode)
		return !text_equal(entry->path, "[vdso]");
	return text_after(entry->path, "/dev/zero") || text_after(entry->path, "/SYSV") ||
	       text_after(entry->path, "/anon_hugepage");
}

int map_path_length(const char *path)
{
	return (int)(strlen(path) - (text_ends_with(path, DELETED) ? strlen(DELETED) : 0));
}
