#include "daemon/config/config.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/common/log.h"
#include "daemon/config/ini.h"
#include "daemon/config/rule_keys.h"

#define MAX_CONFIG_SIZE (256 * KIB)
#define MAX_FILES 256

/* Lets `lsprofd check` in a shell find the credentials that the service was given. */
#define UNIT_CREDENTIALS "/run/credentials/lsprofd.service"

/* An unknown key that is longer may be a pasted secret, and is not quoted. */
#define LONGEST_SHOWN_KEY 24

struct reader {
	struct options *options;
	struct settings *settings;
	const char *folder;
	const char *origin;
	const char *rule_origin; /* NULL outside a rule */
};

static void rule_end(struct reader *reader)
{
	if (reader->rule_origin && rule_does_nothing(vector_last(&reader->options->rules)))
		options_refuse(reader->options, reader->rule_origin,
			       "this rule does nothing; give it a service, a label or a rename");
	reader->rule_origin = NULL;
}

static void section_parse(struct reader *reader, const char *name)
{
	struct options *options = reader->options;

	rule_end(reader);
	if (strcasecmp(name, "lsprofd") == 0)
		return;
	if (strncasecmp(name, "rule", strlen("rule")) != 0 ||
	    isalpha((unsigned char)name[strlen("rule")])) {
		options_refuse(options, reader->origin,
			       "unknown section [%.40s]; give [rule NAME] or [lsprofd]", name);
	} else if (options->rules.count == MAX_NAMING_RULES) {
		options_refuse(options, reader->origin, "there may be at most %d rules",
			       MAX_NAMING_RULES);
	} else {
		vector_push(&options->rules, (struct rule){});
		buffer_printf(&options->sampling_text, "[rule]\n");
		reader->rule_origin = reader->origin;
	}
}

static void key_refuse(const struct reader *reader, const char *key,
		       const struct option_entry *entry)
{
	struct suggestion suggestion = { .typed = key };
	const char *fix = NULL;

	if (entry && entry->flags & NOT_IN_FILES)
		fix = "is only for the command line; remove it";
	else if (entry)
		fix = "is not for a rule; move it above the first rule, or put [lsprofd] before it";
	else if (rule_has_key(key))
		fix = "is for a rule; put [rule NAME] before it";
	if (fix) {
		options_refuse(reader->options, reader->origin, "%s %s", key, fix);
		return;
	}

	if (reader->rule_origin)
		rule_suggest_key(&suggestion);
	for (entry = option_table; !reader->rule_origin && entry->name; entry++)
		if (!(entry->flags & NOT_IN_FILES))
			suggestion_consider(&suggestion, entry->name);
	options_refuse(reader->options, reader->origin, "unknown key '%s'; the nearest is %s",
		       strlen(key) > LONGEST_SHOWN_KEY ? "..." : key, suggestion.best);
}

/* Makes "10 s" into "10s". A space between two digits stays, so that the parser refuses it. */
static char *spaces_drop(char *text, bool only_at_commas)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		char next = in[strspn(in, " ")], last = (char)(out > text ? out[-1] : ',');

		if (*in != ' ' ||
		    (only_at_commas ? last != ',' && next != ',' : isdigit(last) && isdigit(next)))
			*out++ = *in;
	}
	*out = 0;
	return text;
}

/* Brings a value to the form that it has on the command line. */
static const char *value_normalize(const struct reader *reader, const struct option_entry *entry,
				   char *value)
{
	const char *kind = entry->value, *second;

	if (!value || !*value || !kind)
		return value;
	if (text_equal(kind, "TIME") || text_equal(kind, "SIZE") || text_ends_with(kind, ",..."))
		return spaces_drop(value, text_ends_with(kind, ",..."));
	if (text_equal(kind, "KEY=VALUE") && (second = ini_split_pair(&value)))
		return options_own(reader->options, xasprintf("%s=%s", value, second));
	if (text_equal(kind, "FILE") &&
	    (second = options_find_credential(reader->options, value, UNIT_CREDENTIALS)))
		return second;
	if ((text_equal(kind, "FILE") || text_equal(kind, "DIR")) && *value != '/')
		return options_own(reader->options, xasprintf("%s/%s", reader->folder, value));
	return value;
}

/* A list would be taken for one odd value, and an exclusion would then exclude nothing. */
static const char *list_check(const struct ini_line *line, const char *kind)
{
	const char *value = line->value, *second = value ? strchr(value, '=') : NULL;
	bool is_label = text_equal(kind, "KEY=VALUE");

	if (!value || line->is_quoted ||
	    !(is_label || text_equal(kind, "GLOB") || text_equal(kind, "UNIT") ||
	      text_equal(kind, "PATH")))
		return NULL;
	if (!*value && line->has_comment)
		return "its value is a comment; put it in quotes, or give \"\" to take back the earlier lines";
	if (is_label && second)
		second = strpbrk(second + 1 + strspn(second + 1, " "), ", ");
	return (is_label ? second && strchr(second, '=') : strpbrk(value, ", ") != NULL) ?
		       "it looks like a list; give one value on each line, or put it in quotes" :
		       NULL;
}

static const char *rule_kind(const char *key)
{
	if (text_equal(key, "label") || text_equal(key, "rename"))
		return "KEY=VALUE";
	return text_after(key, "match-") && !text_equal(key, "match-cmdline") ? "GLOB" : "";
}

static void key_parse(struct reader *reader, const struct ini_line *line)
{
	const struct option_entry *entry = option_by_name(line->key);
	struct options *options = reader->options;
	bool is_for_rule = reader->rule_origin && rule_has_key(line->key);
	const char *expected = list_check(line, is_for_rule	      ? rule_kind(line->key) :
						entry && entry->value ? entry->value :
									"");

	if (expected) {
		options_refuse(options, reader->origin, "bad %s: %s", line->key, expected);
	} else if (is_for_rule) {
		buffer_printf(&options->sampling_text, "%s=%s\n", line->key, line->value ?: "");
		expected = rule_parse_key(vector_last(&options->rules), line->key, line->value);
		if (expected)
			options_refuse(options, reader->origin, "bad %s: %s", line->key, expected);
	} else if (reader->rule_origin || !entry || entry->flags & NOT_IN_FILES) {
		key_refuse(reader, line->key, entry);
	} else if (entry->value && !line->value) {
		options_refuse(options, reader->origin, "%s needs a value: %s = %s", entry->name,
			       entry->name, entry->value);
	} else {
		vector_push(reader->settings,
			    (struct setting){ .entry = entry,
					      .text = value_normalize(reader, entry, line->value),
					      .origin = reader->origin });
	}
}

/* A dangling link is not absent, and nor is a path in a folder that may not be searched. */
static bool is_absent(const char *path)
{
	struct stat status;

	return lstat(path, &status) && (errno == ENOENT || errno == ENOTDIR);
}

/* A default file may be absent. An unreadable one may hold exclusions, so it is an error. */
static void unreadable_refuse(struct options *options, const char *path, int err, bool is_needed)
{
	if (is_needed || !is_absent(path))
		options_refuse(options, NULL, "cannot read %s: %s; mend that, or give --no-config",
			       path, err == -EFBIG ? "it is larger than 256K" : error_text(err));
}

static void file_read(struct options *options, const char *path, bool is_needed,
		      struct settings *settings)
{
	_cleanup_(vector_freep) struct ini_lines lines = {};
	_cleanup_(freep) char *copy = xstrdup(path);
	struct reader reader = { .options = options,
				 .settings = settings,
				 .folder = dirname(copy) };
	struct buffer bytes = {};
	int err = io_read_file(path, MAX_CONFIG_SIZE, &bytes);
	unsigned int bad_line = 0;
	const char *error = err ? NULL : ini_parse(&bytes, &lines, &bad_line);

	options_own(options, (char *)bytes.items);
	if (err)
		unreadable_refuse(options, path, err, is_needed);
	else
		vector_push(&options->config_files, options_own(options, xstrdup(path)));
	vector_foreach(line, &lines) {
		if (error && line->number > bad_line)
			options_refuse(options,
				       options_own(options, xasprintf("%s:%u", path, bad_line)),
				       "%s", TAKE_PTR(error));
		reader.origin = options_own(options, xasprintf("%s:%u", path, line->number));
		if (line->section)
			section_parse(&reader, line->section);
		else
			key_parse(&reader, line);
	}
	if (error)
		options_refuse(options, options_own(options, xasprintf("%s:%u", path, bad_line)),
			       "%s", error);
	rule_end(&reader);
}

static int drop_in_filter(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && text_ends_with(entry->d_name, ".conf");
}

void config_read(struct options *options, const char *path, struct settings *settings)
{
	const char *first = path ?: getenv("LSPROFD_CONFIG") ?: DEFAULT_CONFIG;
	_cleanup_(freep) char *copy = xstrdup(first),
			      *folder = xasprintf("%s/conf.d", dirname(copy));
	_cleanup_(freep) struct dirent **entries = NULL;
	int count;

	file_read(options, first, path || options->has_main_config, settings);
	options->has_main_config = options->config_files.count;
	count = path ? 0 : scandir(folder, &entries, drop_in_filter, alphasort);
	if (count > MAX_FILES)
		options_refuse(options, NULL, "%s has more than %d files; join some", folder,
			       MAX_FILES);
	if (count < 0)
		unreadable_refuse(options, folder, -errno, false);
	for (int i = 0; i < count; i++) {
		_cleanup_(freep) char *name = xasprintf("%s/%s", folder, entries[i]->d_name);

		if (count <= MAX_FILES)
			file_read(options, name, false, settings);
		free(entries[i]);
	}
}
