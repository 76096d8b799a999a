#include "daemon/labels/scripts.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/macros.h"
#include "base/text.h"

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Each list of globs ends with NULL, and may be NULL itself. */
struct interpreter {
	const char *const *names; /* a version may follow each */

	/* Options that are a word of their own. */
	const char *const *switches;
	const char *const *with_value; /* which is the next argument */
	const char *const *before_module;
	const char *const *refused; /* though one of the switches fits them */

	/* Options of one letter, which can be joined. */
	const char *letters;
	const char *letters_with_value; /* the rest of the word, or else the next argument */
	const char *letters_with_rest;	/* the rest of the word, which may be empty */
	char module_letter;

	const char *const *files; /* what the script must look like, if not NULL */
	bool has_separator;	  /* the script may follow -- */
	bool runs_classes;	  /* any other word in that place is a class */

	/* For a command line of another shape. It stands in for all of the above. */
	struct script (*find)(const struct string_vector *arguments);
};

static struct script beam_script_find(const struct string_vector *arguments);

static const struct interpreter interpreters[] = {
	{ .names = LIST("python", "pypy", "platform-python"),
	  .with_value = LIST("--check-hash-based-pycs"),
	  .letters = "bBdEiIOPqRsStuvx",
	  .letters_with_value = "WX",
	  .module_letter = 'm',
	  .has_separator = true },
	{ .names = LIST("ruby"),
	  .switches = LIST("-W", "-W[012]", "-W:?*", "--jit*", "--[mrz]jit*", "--yjit*",
			   "--enable[-=]?*", "--disable[-=]?*", "--*encoding=?*",
			   "--backtrace-limit=?*", "--parser=?*", "--verbose"),
	  .with_value = LIST("--enable", "--disable", "--encoding", "--external-encoding",
			     "--internal-encoding"),
	  .letters = "acdlnpsSUvw",
	  .letters_with_value = "CEIr",
	  .letters_with_rest = "Fi",
	  .has_separator = true },
	{ .names = LIST("node", "nodejs"),
	  .switches = LIST(
		  "--*=?*", "--no-*", "--trace-deprecation", "--trace-warnings", "--trace-uncaught",
		  "--trace[-_]gc", "--expose[-_]gc", "--inspect", "--inspect-brk",
		  "--enable-source-maps", "--experimental-modules", "--experimental-vm-modules",
		  "--experimental-strip-types", "--preserve-symlinks", "--preserve-symlinks-main",
		  "--use-openssl-ca", "--openssl-legacy-provider", "--abort-on-uncaught-exception",
		  "--perf[-_]basic[-_]prof", "--perf[-_]prof", "--harmony", "--jitless", "--watch"),
	  .with_value = LIST("-r", "--require", "--import", "--loader", "--experimental-loader",
			     "-C", "--conditions", "--env-file"),
	  .refused = LIST("--eval=*", "--print=*", "--run=*", "--test*"),
	  /* Other programs are called node too. A #! line gives a path. */
	  .files = LIST("*.js", "*.[cm]js", "*.ts", "*.[cm]ts", "*/bin/*", "*/.bin/*"),
	  .has_separator = true },
	{ .names = LIST("php"),
	  .switches = LIST("--no-php-ini", "--no-header", "--define=?*", "--php-ini=?*", "-f",
			   "--file"),
	  .with_value = LIST("--define", "--php-ini"),
	  .letters = "CeHnq",
	  .letters_with_value = "cdz" },
	{ .names = LIST("perl"),
	  .letters = "acfglnpsStTUwWX",
	  .letters_with_value = "ImM",
	  .letters_with_rest = "Fi",
	  .has_separator = true },
	{ .names = LIST("luajit"),
	  .switches = LIST("-O*"),
	  .letters = "Eiv",
	  .letters_with_value = "jl",
	  .has_separator = true },
	{ .names = LIST("java"),
	  .switches = LIST("-D?*", "-X?*", "-javaagent:*", "-agentlib:*", "-agentpath:*",
			   "-verbose", "-verbose:*", "-[de]a", "-[de]a:*", "-[de]sa",
			   "-enableassertions", "-disableassertions", "-server", "-client",
			   "-showversion", "--enable-preview", "--*=?*", "-jar"),
	  .with_value = LIST("-cp", "-classpath", "--class-path", "-p", "--module-path",
			     "--upgrade-module-path", "--add-modules", "--limit-modules",
			     "--add-exports", "--add-opens", "--add-reads", "--patch-module",
			     "--enable-native-access", "--source"),
	  .before_module = LIST("-m", "--module"),
	  .refused = LIST("--describe-module=*"),
	  .files = LIST("*.[jw]ar", "*.java"),
	  .runs_classes = true },
	{ .names = LIST("dotnet"),
	  .switches = LIST("exec"),
	  .with_value = LIST("--depsfile", "--runtimeconfig", "--additionalprobingpath",
			     "--additional-deps", "--fx-version", "--roll-forward"),
	  .files = LIST("*.dll") },
	{ .names = LIST("beam.smp"), .find = beam_script_find },
	{ .names = LIST("sh", "ash", "dash", "bash", "zsh"),
	  .switches = LIST("--login", "--noprofile", "--norc", "--posix"),
	  /* A shell takes the value of -o from the next argument, wherever the letter stands. */
	  .with_value = LIST("-o", "-[eux]o", "-[eux][eux]o", "-[eux][eux][eux]o", "--rcfile"),
	  .letters = "aCeEfhlmnpuvx",
	  .has_separator = true },
};

const struct interpreter *interpreter_by_name(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++) {
		for (const char *const *known = interpreters[i].names; *known; known++) {
			const char *version = text_after(name, *known);
			size_t digits = version ? strspn(version, "0123456789.") : 0;

			/* Python's debug and free-threaded builds have letters after it. */
			if (version &&
			    !version[digits + (digits ? strspn(version + digits, "dmt") : 0)])
				return &interpreters[i];
		}
	}
	return NULL;
}

static bool is_listed(const char *const *globs, const char *word)
{
	for (; globs && *globs; globs++)
		if (!fnmatch(*globs, word, 0))
			return true;
	return false;
}

static bool has_letter(const char *letters, char letter)
{
	return letters && strchr(letters, letter);
}

static struct script module_take(const char *text)
{
	bool is_valid = *text && !isdigit((uint8_t)*text);

	for (const char *next = text; *next; next++)
		is_valid &= isalnum((uint8_t)*next) || strchr("._$", *next);
	return is_valid ? (struct script){ SCRIPT_MODULE, text } :
			  (struct script){ .kind = SCRIPT_NONE };
}

/* Java's is MODULE or MODULE/CLASS. */
static struct script java_module_take(const char *text)
{
	return module_take(text_base_name(text));
}

static struct script operand_take(const struct interpreter *interpreter, const char *word)
{
	/* Standard input, and a shell's +e. */
	if (!*word || strchr("-+", *word))
		return (struct script){ .kind = SCRIPT_NONE };
	if (!interpreter->files || is_listed(interpreter->files, word))
		return (struct script){ SCRIPT_FILE, word };
	return interpreter->runs_classes ? module_take(word) :
					   (struct script){ .kind = SCRIPT_NONE };
}

/* What an option makes of the argument after it. */
enum next_argument {
	NEXT_UNCLEAR,
	NEXT_ANY,
	NEXT_VALUE,
	NEXT_MODULE,
	NEXT_SCRIPT,
};

/* With NEXT_MODULE, *@rest is the module if that is part of @word. */
static enum next_argument letters_parse(const struct interpreter *interpreter, const char *word,
					const char **rest)
{
	for (const char *letter = word + 1; *letter; letter++) {
		*rest = letter + 1;
		if (*letter == interpreter->module_letter)
			return NEXT_MODULE;
		if (has_letter(interpreter->letters_with_value, *letter))
			return **rest ? NEXT_ANY : NEXT_VALUE;
		/* After a space, Perl and Ruby look for more options in the same word. */
		if (has_letter(interpreter->letters_with_rest, *letter))
			return strpbrk(*rest, " \t\n") ? NEXT_UNCLEAR : NEXT_ANY;
		if (!has_letter(interpreter->letters, *letter))
			return NEXT_UNCLEAR;
	}
	return word[1] ? NEXT_ANY : NEXT_UNCLEAR;
}

/*
 * The BEAM runs the first module that follows -s or -run. Those of escript and Elixir run the
 * script that follows -extra, where the options end.
 */
static struct script beam_script_find(const struct string_vector *arguments)
{
	static const char *const escript_files[] = { "[!-+]*", NULL };
	static const char *const elixir_files[] = { "[!-+]*.exs", "/*/bin/*", NULL };
	const char *const *files = NULL;

	for (size_t i = 1; i + 1 < arguments->count; i++) {
		const char *word = arguments->items[i], *next = arguments->items[i + 1];

		if (text_equal(word, "-extra"))
			return is_listed(files, next) ? (struct script){ SCRIPT_FILE, next } :
							(struct script){ .kind = SCRIPT_NONE };
		if (files || !is_listed(LIST("-s", "-run"), word) ||
		    is_listed(LIST("init", "erlang"), next))
			continue;
		if (text_equal(next, "escript"))
			files = escript_files;
		else if (is_listed(LIST("elixir", "Elixir.*"), next))
			files = elixir_files;
		else
			return module_take(next);
	}
	return (struct script){ .kind = SCRIPT_FURTHER };
}

struct script script_find(const struct interpreter *interpreter,
			  const struct string_vector *arguments)
{
	enum next_argument next = NEXT_ANY;

	if (interpreter->find)
		return interpreter->find(arguments);
	for (size_t i = 1; i < arguments->count; i++) {
		const char *word = arguments->items[i], *rest = "";

		if (next == NEXT_MODULE)
			return interpreter->runs_classes ? java_module_take(word) :
							   module_take(word);
		if (next == NEXT_SCRIPT)
			return operand_take(interpreter, word);
		/* Java puts a file's words in the place of @FILE, and the main class may be one. */
		if (*word == '@')
			return (struct script){ .kind = SCRIPT_NONE };
		if (next == NEXT_VALUE) {
			next = NEXT_ANY;
			continue;
		}
		if (interpreter->runs_classes && text_after(word, "--module="))
			return java_module_take(text_after(word, "--module="));
		if (is_listed(interpreter->refused, word))
			next = NEXT_UNCLEAR;
		else if (interpreter->has_separator && text_equal(word, "--"))
			next = NEXT_SCRIPT;
		else if (is_listed(interpreter->before_module, word))
			next = NEXT_MODULE;
		else if (is_listed(interpreter->with_value, word))
			next = NEXT_VALUE;
		else if (is_listed(interpreter->switches, word))
			next = NEXT_ANY;
		else if (*word == '-')
			next = letters_parse(interpreter, word, &rest);
		else
			return operand_take(interpreter, word);
		if (next == NEXT_UNCLEAR)
			return (struct script){ .kind = SCRIPT_NONE };
		if (next == NEXT_MODULE && *rest)
			return module_take(rest);
	}
	return (struct script){ .kind = SCRIPT_FURTHER };
}
