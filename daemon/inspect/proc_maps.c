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

static bool line_parse(char *line, struct map_line *parsed)
{
	struct map_entry *ret = &parsed->entry;
	uint64_t major, minor;

	ret->start = field_read(&line, 16, '-');
	ret->end = field_read(&line, 16, ' ');
	if (strnlen(line, 5) < 5 || ret->start >= ret->end)
		return false;
	parsed->is_writable = line[1] == 'w';
	parsed->is_executable = line[2] == 'x';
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

bool map_line_read(FILE *maps, char text[MAP_LINE_SIZE], struct map_line *ret)
{
	if (!maps || !fgets(text, MAP_LINE_SIZE, maps))
		return false;
	/* The rest of an overlong line is part of a path that the process chose. */
	for (int next = strchr(text, '\n') ? '\n' : 0; next != '\n' && next != EOF;)
		next = getc(maps);
	return line_parse(text, ret);
}

bool map_entry_parse(char *line, struct map_entry *ret)
{
	struct map_line parsed;

	if (!line_parse(line + (*line == MAP_MARK_REMAPPED), &parsed) || !parsed.is_executable)
		return false;
	*ret = parsed.entry;
	return true;
}

bool map_entry_is_anonymous(const struct map_entry *entry)
{
	if (!entry->inode)
		return !text_equal(entry->path, "[vdso]");
	/* .NET maps its generated code twice through such a file, as does the BEAM's AsmJit. */
	if (text_after(entry->path, "/memfd:doublemapper") ||
	    text_equal(entry->path, "/memfd:vmem") || text_after(entry->path, "/memfd:vmem "))
		return true;
	return text_after(entry->path, "/dev/zero") || text_after(entry->path, "/SYSV") ||
	       text_after(entry->path, "/anon_hugepage");
}

bool map_entry_is_memory(const struct map_entry *entry)
{
	return map_entry_is_anonymous(entry) || text_after(entry->path, "/memfd:") ||
	       text_after(text_base_name(entry->path), "libhugetlbfs.tmp.");
}

bool map_entry_is_file(const struct map_entry *entry)
{
	return entry->inode && !map_entry_is_memory(entry);
}

int map_path_length(const char *path)
{
	return (int)(strlen(path) - (text_ends_with(path, DELETED) ? strlen(DELETED) : 0));
}
