#include "daemon/config/options.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/common/log.h"

char *options_own(struct options *options, char *text)
{
	vector_push(&options->owned, text);
	return text;
}

void options_set_label(struct options *options, const char *key, const char *value)
{
	struct buffer inert = {};

	text_append_inert(&inert, value, MAX_LABEL_VALUE);
	label_vector_set(&options->labels, key, options_own(options, buffer_string(&inert)));
}

int options_refuse(struct options *options, const char *origin, const char *format, ...)
{
	_cleanup_(freep) char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	if (!options->error)
		options->error = options_own(options, origin ? xasprintf("%s: %s", origin, text) :
							       TAKE_PTR(text));
	return EXIT_USAGE;
}

const char *options_find_credential(struct options *options, const char *name, const char *fallback)
{
	const char *folder = getenv("CREDENTIALS_DIRECTORY") ?: fallback;
	char *path = folder && *name != '/' ?
			     options_own(options, xasprintf("%s/%s", folder, name)) :
			     NULL;

	return path && access(path, F_OK) == 0 ? path : NULL;
}

void options_deinit(struct options *options)
{
	selection_deinit(&options->selection);
	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		options->kind_selections[kind].excluded = (struct criteria){};
		selection_deinit(&options->kind_selections[kind]);
		vector_free(&options->kind_texts[kind]);
	}
	vector_free(&options->reserved_keys);
	rules_deinit(&options->rules);
	vector_free(&options->labels);
	vector_free(&options->series_labels);
	vector_free(&options->series_keys);
	vector_free(&options->debug_folders);
	vector_free(&options->debuginfod_urls);
	vector_free(&options->source_folders);
	vector_free(&options->access.hosts);
	query_deinit(&options->query);
	vector_free(&options->config_files);
	vector_free(&options->sampling_text);
	vector_foreach(text, &options->owned)
		free(*text);
	vector_free(&options->owned);
}

void options_unref(struct options *options)
{
	if (!options || --options->references)
		return;
	options_deinit(options);
	free(options);
}
