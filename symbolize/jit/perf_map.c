/* Parses a perf map. Each line is "START SIZE NAME", with the numbers in hex. */
#include "symbolize/jit/jit_scan.h"

/* A longer line is left out. */
#define MAX_LINE (JIT_BUFFER_SIZE / 2)

static int digit_value(uint8_t c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	return (c | 0x20) >= 'a' && (c | 0x20) <= 'f' ? (c | 0x20) - 'a' + 10 : -1;
}

/* Reads a hex field. The line's newline stops each loop. */
static bool field_read(const uint8_t **at, uint64_t *ret)
{
	const uint8_t *next = *at;
	uint64_t value = 0;

	if (next[0] == '0' && next[1] == 'x')
		next += 2;
	if (digit_value(*next) < 0)
		return false;
	for (int digit; (digit = digit_value(*next)) >= 0; next++) {
		if (value >> 60)
			return false;
		value = value << 4 | digit;
	}
	if (*next != ' ' && *next != '\t')
		return false;
	while (*next == ' ' || *next == '\t')
		next++;
	*at = next;
	*ret = value;
	return true;
}

/*
 * A JVM's perf map is a dump and not a log. It lists the code of one moment, in lines that start
 * with two numbers of 16 digits. Its stubs stay for good, but the place of a method,
 * CLASS.NAME(...), may be used again.
 */
static bool is_method_in_dump(const uint8_t *line, const uint8_t *name, size_t length)
{
	const size_t field = strlen("0x0123456789abcdef ");

	return (size_t)(name - line) == 2 * field && line[1] == 'x' && line[field + 1] == 'x' &&
	       memchr(name, '.', length) && name[length - 1] == ')';
}

static void line_offer(struct jit_scan *scan, uint64_t position, const uint8_t *line,
		       const uint8_t *end)
{
	struct jit_entry entry = { .moment = position + 1 };
	const uint8_t *name = line;

	if (!field_read(&name, &entry.start) || !field_read(&name, &entry.size))
		return;
	entry.name.position = position + (name - line);
	entry.name.length = end - name - (end > name && end[-1] == '\r');
	entry.name.is_unverified = is_method_in_dump(line, name, entry.name.length);
	jit_scan_offer(scan, &entry);
}

void perf_map_scan(struct jit_scan *scan)
{
	uint64_t position = scan->progress->position;
	bool is_inside_line = scan->size - position > MAX_PERF_MAP_SIZE;

	if (is_inside_line)
		position = scan->size - MAX_PERF_MAP_SIZE;
	for (;;) {
		struct cursor data = jit_scan_bytes(scan, position, MAX_LINE);
		size_t size = cursor_left(&data) < MAX_LINE ? cursor_left(&data) : MAX_LINE;
		const uint8_t *end = size ? memchr(data.position, '\n', size) : NULL;

		/* Half a line is read again once it is whole. */
		if (!end && size < MAX_LINE)
			return;
		if (end && !is_inside_line)
			line_offer(scan, position, data.position, end);
		is_inside_line = !end;
		position += end ? (size_t)(end + 1 - data.position) : size;
		if (end)
			scan->progress->position = position;
	}
}
