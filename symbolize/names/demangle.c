#include "symbolize/names/demangle.h"

#include <ctype.h>
#include <setjmp.h>

#include "base/macros.h"
#include "base/text.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* Back references let a short symbol stand for a name of any length. */
#define MAX_EXPANSION (256 * KIB)

struct expansion {
	struct buffer *out;
	jmp_buf escape;
};

static void output_append(const char *text, size_t size, void *context)
{
	struct expansion *expansion = context;

	if (expansion->out->count + size > MAX_EXPANSION)
		longjmp(expansion->escape, 1);
	buffer_append(expansion->out, text, size);
}

/* Rust goes first, since its older symbols are valid C++ too. */
static bool expand(const char *symbol, int options, struct buffer *out)
{
	struct expansion expansion = { .out = out };

	if (setjmp(expansion.escape))
		return false;
	if (rust_demangle_callback(symbol, 0, output_append, &expansion))
		return true;
	out->count = 0;
	/* The limit would refuse any symbol over 1,024 bytes. Printing keeps a limit of its own. */
	return cplus_demangle_v3_callback(symbol, options | DMGL_NO_RECURSE_LIMIT, output_append,
					  &expansion);
}

/* The length without what compilers add to a function's parts and specialized copies. */
static size_t clone_stem(const char *symbol)
{
	static const char *const suffixes[] = { "cold",	    "isra", "part",	  "constprop",
						"lto_priv", "llvm", "localalias", "__uniq" };

	for (const char *dot = symbol; *dot && (dot = strchr(dot + 1, '.'));) {
		for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
			const char *rest = text_after(dot + 1, suffixes[i]);

			if (rest && (!*rest || (*rest == '.' && !strchr(rest, '$'))))
				return dot - symbol;
		}
	}
	return strlen(symbol);
}

static bool is_word(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* The length of the name of an operator such as operator<< at @at, or 0. */
static size_t operator_length(const char *name, const char *at)
{
	static const char *const brackets[] = { "<=>", "<<=", ">>=", "->*", "<<", ">>",
						"<=",  ">=",  "->",  "()",  "<",  ">" };
	const char *rest = at == name || !is_word(at[-1]) ? text_after(at, "operator") : NULL;

	if (!rest || is_word(*rest))
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(brackets); i++)
		if (text_after(rest, brackets[i]))
			return rest - at + strlen(brackets[i]);
	return rest - at + strspn(rest, "+-*/%^&|~!=,[]");
}

/* What follows the bracket that closes the one at @at; without one, the end of the text. */
static const char *group_end(const char *name, const char *at)
{
	size_t round = 0, angle = 0;

	do {
		size_t skipped = operator_length(name, at) ?: text_after(at, "->") ? 2 : 0;

		if (!*at)
			break;
		if (!skipped) {
			/* Inside round brackets, an angle bracket may be a comparison. */
			round += (*at == '(') - (*at == ')');
			angle += round ? 0 : (*at == '<') - (*at == '>');
		}
		at += skipped ?: 1;
	} while (round || angle);
	return at;
}

/* Arguments follow a name. Rust's <Type as Trait> and "(anonymous namespace)" follow none. */
static const char *arguments_end(const char *name, const char *at, bool after_operator)
{
	bool follows_name =
		after_operator || (at > name && (is_word(at[-1]) || strchr(">]}", at[-1])));

	if (text_after(at, "[abi:")) {
		at = strchrnul(at, ']');
		return at + (*at != 0);
	}
	if (after_operator && text_after(at, " <"))
		return group_end(name, at + 1);
	if (text_after(at, "::<") && !text_after(at, "::<impl "))
		return group_end(name, at + 2);
	if (follows_name && (*at == '<' || *at == '(')) {
		const char *end = group_end(name, at);

		return *at == '(' ? text_after(end, " const") ?: end : end;
	}
	return NULL;
}

static void arguments_drop(struct buffer *text)
{
	struct buffer whole = *text;
	const char *name = buffer_string(&whole), *end;
	bool after_operator = false;

	*text = (struct buffer){};
	for (const char *at = name; *at;) {
		size_t length = operator_length(name, at);

		if (!length && (end = arguments_end(name, at, after_operator))) {
			at = end;
			continue;
		}
		after_operator = length;
		buffer_append(text, at, length ?: 1);
		at += length ?: 1;
	}
	vector_free(&whole);
}

void demangle(const char *symbol, enum demangling style, struct buffer *out)
{
	bool is_mangled = text_after(symbol, "_Z") || text_after(symbol, "_R");
	bool is_short = style == DEMANGLE_SHORT;

	out->count = 0;
	if (is_mangled && style != DEMANGLE_NONE &&
	    expand(symbol, is_short ? 0 : DMGL_PARAMS | DMGL_ANSI, out)) {
		if (is_short)
			arguments_drop(out);
		return;
	}
	out->count = 0;
	buffer_append(out, symbol, is_short ? clone_stem(symbol) : strlen(symbol));
	/* DWARF names a C++ function that has no symbol by its last part, with its arguments. */
	if (is_short && strchr(symbol, '<'))
		arguments_drop(out);
}

void demangle_go(const char *symbol, enum demangling style, struct buffer *out)
{
	const char *first = strchr(symbol, '['), *last = strrchr(symbol, ']');

	out->count = 0;
	if (style == DEMANGLE_SHORT && first && last && first < last) {
		buffer_append(out, symbol, first - symbol);
		buffer_append_string(out, "[...");
		symbol = last;
	}
	buffer_append_string(out, symbol);
}
