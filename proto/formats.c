#include "proto/formats.h"

#include <strings.h>

#include "base/text.h"

/* clang-format off */
const struct format formats[] = {
	{ "pprof", { ".pb.gz", ".pprof" },
	  FORMAT_IS_BINARY | FORMAT_KEEPS_MOMENTS | FORMAT_SHOWS_DIFFERENCES,
	  DETAIL_ADDRESSES, pprof_write, NULL },
	{ "folded", { ".folded" }, FORMAT_PREFERS_COUNTS | FORMAT_SHOWS_DIFFERENCES,
	  DETAIL_FUNCTIONS, folded_write, NULL },
	{ "flamegraph", { ".html", ".htm" }, FORMAT_IS_FOR_BROWSERS | FORMAT_SHOWS_DIFFERENCES,
	  DETAIL_FUNCTIONS, flamegraph_write, NULL },
	{ "firefox", { ".json.gz", ".json" },
	  FORMAT_IS_FOR_BROWSERS | FORMAT_KEEPS_MOMENTS | FORMAT_NEEDS_MOMENTS,
	  DETAIL_FUNCTIONS, firefox_write, firefox_refuse },
	{ "annotate", { ".annotated.txt" }, FORMAT_PREFERS_COUNTS | FORMAT_READS_SOURCES,
	  DETAIL_LINES, annotate_write, NULL },
	{ "top", { ".txt" }, FORMAT_SHOWS_DIFFERENCES,
	  DETAIL_FUNCTIONS, top_write, NULL },
	{},
};
/* clang-format on */

const struct format *format_by_name(const char *name)
{
	for (const struct format *format = formats; format->name; format++)
		if (text_equal(format->name, name))
			return format;
	return NULL;
}

static bool has_extension(const char *path, const char *extension)
{
	return extension && strlen(path) >= strlen(extension) &&
	       strcasecmp(path + strlen(path) - strlen(extension), extension) == 0;
}

const struct format *format_by_extension(const char *path)
{
	for (const struct format *format = formats; format->name; format++)
		if (has_extension(path, format->extensions[0]) ||
		    has_extension(path, format->extensions[1]))
			return format;
	return NULL;
}

size_t view_count_type(const struct view *view, const struct profile *profile)
{
	uint32_t samples = profile_find_type(profile, "samples");

	return view->has_chosen_type || samples == PROFILE_NONE ? profile->default_type : samples;
}
