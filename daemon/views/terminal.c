#include "daemon/views/terminal.h"

#include <locale.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/cleanup.h"
#include "base/text.h"

#define NARROWEST 20
#define WIDEST 1000
#define LONGEST_LINE 8192

static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static size_t extent_find(size_t reported, const char *name, size_t fallback)
{
	uint64_t given = 0;

	text_to_u64(variable(name) ?: "", &given);
	return MIN(given ?: reported ?: fallback, WIDEST);
}

struct terminal terminal_of(int fd)
{
	const char *locale = variable("LC_ALL") ?: variable("LC_CTYPE") ?: variable("LANG") ?: "";
	struct winsize size = {};

	if (!isatty(fd))
		return (struct terminal){};
	ioctl(fd, TIOCGWINSZ, &size);
	return (struct terminal){
		.columns = MAX(extent_find(size.ws_col, "COLUMNS", 80), NARROWEST),
		.rows = extent_find(size.ws_row, "LINES", 24),
		.has_colour =
			!variable("NO_COLOR") && !text_equal(variable("TERM") ?: "dumb", "dumb"),
		.has_unicode = strcasestr(locale, "utf-8") || strcasestr(locale, "utf8"),
	};
}

void terminal_set_style(const struct terminal *terminal, enum style style, FILE *out)
{
	static const char *const codes[] = {
		[STYLE_PLAIN] = "0",  [STYLE_BOLD] = "0;1",  [STYLE_FAINT] = "0;2",
		[STYLE_RED] = "0;31", [STYLE_BLUE] = "0;34", [STYLE_YELLOW] = "0;33",
	};

	if (terminal->has_colour)
		fprintf(out, "\033[%sm", codes[style]);
}

static locale_t utf8;

static void utf8_load(void)
{
	utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

/* Without a UTF-8 locale to ask, each character is taken to be as wide as any can be. */
static size_t wide_character_width(const char *text, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	wchar_t code = 0;
	locale_t old;
	int width;

	pthread_once(&once, utf8_load);
	if (!utf8)
		return 2;
	old = uselocale(utf8);
	mbrtowc(&code, text, size, &(mbstate_t){});
	width = wcwidth(code);
	uselocale(old);
	return width < 0 ? 2 : width;
}

/* Passes over a character, and returns its width. */
static size_t character_skip(const char **text)
{
	const char *start = (*text)++;

	while ((**text & 0xc0) == 0x80)
		++*text;
	return *text - start == 1 ? 1 : wide_character_width(start, *text - start);
}

size_t terminal_width(const char *text)
{
	size_t width = 0;

	while (*text)
		width += character_skip(&text);
	return width;
}

/* Of what is kept, @tail columns come from the end. */
static size_t shortened_put(const struct terminal *terminal, const char *text, size_t columns,
			    size_t tail, FILE *out)
{
	const char *dots = terminal->has_unicode ? "…" : "...", *at = text;
	size_t rest = terminal->columns ? terminal_width(text) : 0, used = terminal_width(dots);

	if (rest <= columns) {
		fputs(text, out);
		return rest;
	}
	if (columns < used + tail)
		return 0;
	for (const char *next = at; *at; at = next) {
		size_t width = character_skip(&next);

		if (used + width + tail > columns)
			break;
		used += width;
		rest -= width;
	}
	fprintf(out, "%.*s%s", (int)(at - text), text, dots);
	while (*at && (rest > tail || !tail))
		rest -= character_skip(&at);
	fputs(at, out);
	return used + rest;
}

size_t terminal_put(const struct terminal *terminal, const char *text, size_t columns, FILE *out)
{
	return shortened_put(terminal, text, columns, columns > 6 ? (columns - 3) / 2 : 0, out);
}

size_t terminal_put_start(const struct terminal *terminal, const char *text, size_t columns,
			  FILE *out)
{
	return shortened_put(terminal, text, columns, 0, out);
}

void terminal_put_line(const struct terminal *terminal, enum style style, const char *text,
		       FILE *out)
{
	_cleanup_(vector_freep) struct buffer inert = {};

	text_append_inert(&inert, text, LONGEST_LINE);
	terminal_set_style(terminal, style, out);
	terminal_put(terminal, buffer_string(&inert), terminal->columns, out);
	terminal_set_style(terminal, STYLE_PLAIN, out);
	fputc('\n', out);
}

void terminal_bar(const struct terminal *terminal, size_t columns, double self, double total,
		  FILE *out)
{
	static const char *const eighths[] = { "", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█" };
	size_t solid = (size_t)(MIN(self, 1) * (double)columns * 8 + 0.5);
	size_t faint = (size_t)(MIN(total, 1) * (double)columns + 0.5);

	for (size_t i = 0; i < columns; i++) {
		size_t filled = MIN(solid - MIN(solid, 8 * i), 8);

		if (terminal->has_unicode && filled && (filled == 8 || i + 1 >= faint))
			fputs(eighths[filled], out);
		else if (filled >= 4)
			fputs(terminal->has_unicode ? eighths[8] : "#", out);
		else
			fputs(i >= faint ? " " : terminal->has_unicode ? "░" : "-", out);
	}
}
