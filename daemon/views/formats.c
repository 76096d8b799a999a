#include "daemon/views/formats.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "proto/formats/pprof.h"
#include "proto/profile/kinds.h"
#include "proto/profile/labels.h"
#include "proto/profile/quantity.h"
#include "proto/profile/waits.h"

/* Samples whose times differ by up to this share count as equal. */
#define PERIOD_TOLERANCE 0.01

void pprof_write(const struct profile *profile, struct view *view, FILE *out)
{
	(void)view;
	pprof_export(profile, out);
}

#define HEAP_KEYS RESIDENT_KEY, RESIDENT_PID_KEY, KILLED_KEY, PROFILE_BASE_KEY

static const char *const of_processes[] = { SERVICE_KEY, "comm", HEAP_KEYS, NULL };
static const char *const of_threads[] = { SERVICE_KEY, "comm", "thread_name", HEAP_KEYS, NULL };
static const char *const of_waits[] = { SERVICE_KEY,	  "comm",   HEAP_KEYS,	"thread_name",
					THREAD_STATE_KEY, WAIT_KEY, HOLDER_KEY, NULL };

const struct format formats[] = {
	{ .name = "pprof",
	  .extensions = { ".pb.gz", ".pprof", ".pb", ".prof" },
	  .flags = FORMAT_IS_BINARY | FORMAT_KEEPS_MOMENTS | FORMAT_SHOWS_DIFFERENCES,
	  .detail = DETAIL_ADDRESSES,
	  .write = pprof_write },
	{ .name = "folded",
	  .extensions = { ".folded", ".collapsed" },
	  .flags = FORMAT_SHOWS_DIFFERENCES | FORMAT_SHOWS_IDS,
	  .detail = DETAIL_FUNCTIONS,
	  .labels = of_threads,
	  .write = folded_write },
	{ .name = "flamegraph",
	  .extensions = { ".html", ".htm" },
	  .flags = FORMAT_IS_FOR_BROWSERS | FORMAT_SHOWS_DIFFERENCES | FORMAT_NORMALIZES_ITSELF |
		   FORMAT_NAMES_CAUSES | FORMAT_GROUPS_ITSELF | FORMAT_SHOWS_IDS,
	  .detail = DETAIL_FUNCTIONS,
	  .labels = of_threads,
	  .write = flamegraph_write },
	{ .name = "svg",
	  .extensions = { ".svg" },
	  .flags = FORMAT_SHOWS_DIFFERENCES,
	  .detail = DETAIL_FUNCTIONS,
	  .labels = of_processes,
	  .write = svg_write },
	{ .name = "json",
	  .extensions = { ".report.json" },
	  .flags = FORMAT_SHOWS_DIFFERENCES | FORMAT_NAMES_CAUSES | FORMAT_GROUPS_ITSELF,
	  .detail = DETAIL_FUNCTIONS,
	  .labels = of_processes,
	  .write = json_write },
	{ .name = "firefox",
	  .extensions = { ".json.gz", ".json" },
	  .flags = FORMAT_IS_FOR_BROWSERS | FORMAT_KEEPS_MOMENTS | FORMAT_NEEDS_MOMENTS,
	  .detail = DETAIL_FUNCTIONS,
	  .write = firefox_write,
	  .refuse = firefox_refuse },
	{ .name = "annotate",
	  .extensions = { ".annotated.txt" },
	  .flags = FORMAT_READS_SOURCES,
	  .detail = DETAIL_LINES,
	  .labels = of_processes,
	  .write = annotate_write },
	{ .name = "callers",
	  .extensions = { ".callers.txt" },
	  .flags = FORMAT_SHOWS_DIFFERENCES,
	  .detail = DETAIL_FUNCTIONS,
	  .labels = of_processes,
	  .write = callers_write },
	{ .name = "timeline",
	  .extensions = { ".timeline.txt" },
	  .flags = FORMAT_KEEPS_MOMENTS | FORMAT_NEEDS_MOMENTS | FORMAT_GROUPS_ITSELF |
		   FORMAT_SHOWS_LOAD,
	  .detail = DETAIL_FUNCTIONS,
	  .write = timeline_write,
	  .refuse = timeline_refuse },
	{ .name = "top",
	  .extensions = { ".txt" },
	  .flags = FORMAT_SHOWS_IDS | FORMAT_SHOWS_DIFFERENCES | FORMAT_NAMES_CAUSES |
		   FORMAT_GROUPS_ITSELF,
	  .detail = DETAIL_FUNCTIONS,
	  .labels = of_processes,
	  .wall_labels = of_waits,
	  .write = top_write },
	{},
};

const struct format *format_by_name(const char *name)
{
	for (const struct format *format = formats; format->name; format++)
		if (text_equal(format->name, name))
			return format;
	return NULL;
}

static bool ends_with(const char *path, size_t length, const char *extension)
{
	return length >= strlen(extension) &&
	       strncasecmp(path + length - strlen(extension), extension, strlen(extension)) == 0;
}

static bool is_gzipped(const char *path)
{
	return ends_with(path, strlen(path), ".gz");
}

static bool has_extension(const char *path, const char *extension)
{
	return ends_with(path, strlen(path), extension) ||
	       (is_gzipped(path) && ends_with(path, strlen(path) - strlen(".gz"), extension));
}

const struct format *format_by_extension(const char *path)
{
	for (const struct format *format = formats; format->name; format++)
		for (size_t i = 0; i < MAX_EXTENSIONS && format->extensions[i]; i++)
			if (has_extension(path, format->extensions[i]))
				return format;
	return NULL;
}

/* Only known extensions count: another may be part of a host name, or come from mktemp. */
bool format_is_missing(const char *path)
{
	/* clang-format off */
	static const char *const extensions[] = {
		".svgz", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".ps", ".dot",
		".csv", ".tsv", ".xls", ".xlsx", ".xml", ".yaml", ".yml", ".jsonl", ".md",
		".jfr", ".speedscope", ".speedscope.json", ".cpuprofile", ".callgrind", ".pstats",
		".pftrace", ".otlp", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".lz4",
	};
	/* clang-format on */

	for (size_t i = 0; i < ARRAY_SIZE(extensions); i++)
		if (has_extension(path, extensions[i]))
			return true;
	return false;
}

bool format_wants_gzip(const struct format *format, const char *path)
{
	return is_gzipped(path) && format->write != pprof_write;
}

void view_add_note(struct view *view, const char *text)
{
	_cleanup_(freep) char *earlier = text ? view->note : NULL;

	if (text)
		view->note = xasprintf("%s%s%s", earlier ?: "", earlier ? "; also, " : "", text);
}

/* Whether each count stands for the same time. Normalizing rounds a base's counts. */
static bool counts_follow_time(const struct profile *profile, size_t counted, size_t timed)
{
	const int64_t *end = profile->values.items + profile->values.count;
	double count = 0, time = 0, period;

	for (const int64_t *row = profile->values.items; row < end; row += profile->type_count) {
		count += (double)magnitude(row[counted]);
		time += (double)magnitude(row[timed]);
	}
	period = time / (count ?: 1);
	for (const int64_t *row = profile->values.items; row < end; row += profile->type_count) {
		double actual = (double)magnitude(row[timed]);
		double error = __builtin_fabs(actual - period * (double)magnitude(row[counted]));

		if (error > actual * PERIOD_TOLERANCE + (row[timed] < 0 ? period : 0))
			return false;
	}
	return true;
}

size_t view_count_type(const struct view *view, const struct profile *profile)
{
	size_t shown = profile->default_type;
	uint32_t samples = profile_find_type(profile, "samples");

	if (view->has_chosen_type || samples == PROFILE_NONE)
		return shown;
	if (profile->values.count &&
	    unit_nanoseconds(profile_string(profile, profile->types[shown].unit)) &&
	    !counts_follow_time(profile, samples, shown))
		return shown;
	return samples;
}
