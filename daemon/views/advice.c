#include "daemon/views/advice.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/common/log.h"
#include "proto/profile/frame_kind.h"
#include "proto/profile/kinds.h"
#include "proto/profile/origin.h"
#include "proto/profile/quantity.h"

#define ENOUGH_WHOLE 99.0
#define NOTABLE_UNNAMED 20.0
#define NOTABLE_PEAK (32 * MIB)
#define LITTLE_IN_USE 10.0

/* Fewer samples than this say little about a cause. */
#define FEWEST_SAMPLES 5

#define KEEP_FRAME_POINTERS "have it keep frame pointers, as with -fno-omit-frame-pointer"
#define REBUILD "build it with -fasynchronous-unwind-tables, and give assembly .cfi directives"
#define SWITCH_OR_WRONG "that code was switching stacks, which nothing helps, or its CFI is wrong"
#define CHECK_PROCESS "lsprofd check --pid PID shows what is wrong with a process's files"

/* Whether the frame where such a stack ends is the one to blame. */
enum blame {
	BLAME_NOTHING,
	BLAME_LAST_FRAME,
};

static const struct {
	enum blame blame;
	const char *text;
} remedies[STOP_COUNT] = {
	[STOP_TOO_DEEP] = { BLAME_NOTHING, "they keep their innermost 4,096 frames" },
	[STOP_KERNEL_TOO_DEEP] = { BLAME_NOTHING, "with --no-kernel they keep their user frames" },
	[STOP_NO_RULE] = { BLAME_LAST_FRAME, REBUILD },
	[STOP_UNSUPPORTED] = { BLAME_LAST_FRAME, KEEP_FRAME_POINTERS },
	[STOP_LANDING] = { BLAME_NOTHING, "that time goes into throwing C++ exceptions" },
	[STOP_NO_FRAME_POINTER] = { BLAME_LAST_FRAME, KEEP_FRAME_POINTERS },
	[STOP_CALLER_UNCERTAIN] = { BLAME_LAST_FRAME, KEEP_FRAME_POINTERS },
	[STOP_REGISTER_LOST] = { BLAME_LAST_FRAME, KEEP_FRAME_POINTERS },
	[STOP_UNREADABLE] = { BLAME_LAST_FRAME, "its stack is swapped out, or its CFI is wrong" },
	[STOP_BAD_FRAME] = { BLAME_LAST_FRAME, SWITCH_OR_WRONG },
	[STOP_UNMAPPED] = { BLAME_LAST_FRAME, SWITCH_OR_WRONG },
	[STOP_COPY_SHORT] = { BLAME_NOTHING,
			      "a process's first samples have only both ends of a long stack; later ones are whole" },
	[STOP_REPLACED] = { BLAME_NOTHING, "the program keeps replacing its libraries" },
	[STOP_PROCESS_UNKNOWN] = { BLAME_NOTHING,
				   "start the program after lsprofd, or run lsprofd as root" },
	[STOP_FILE_GONE] = { BLAME_LAST_FRAME,
			     "do not overwrite or delete it while it is profiled; or lsprofd lacks a capability" },
	[STOP_FILE_BAD] = { BLAME_LAST_FRAME, CHECK_PROCESS },
	[STOP_MEMORY] = { BLAME_NOTHING, "raise --memory-limit" },
	[STOP_BUSY] = { BLAME_NOTHING, "lower -F, raise --memory-limit, or run it again" },
	[STOP_WITHHELD] = { BLAME_NOTHING,
			    "an exclusion depended on a fact that was not known yet" },
	[STOP_INTERPRETER] = { BLAME_NOTHING,
			       "the runtime was rebuilding those frames, or they are corrupt; no option helps" },
	[STOP_MOVED_ON] = { BLAME_NOTHING, "those threads woke before their stacks were read" },
	[STOP_COMPAT] = { BLAME_LAST_FRAME, "build it for 64 bits, or " KEEP_FRAME_POINTERS },
	[STOP_NO_REGISTERS] = { BLAME_NOTHING, "the kernel had not saved those tasks' registers" },
};

/* The samples of each file, by the number of its path among the profile's strings. */
struct tally {
	struct u64_vector by_path;
	uint64_t total;
};

static void tally_add(struct tally *tally, const struct profile *profile, uint32_t location,
		      int64_t count)
{
	const struct profile_mapping *mapping = profile_location_mapping(profile, location);

	*u64_vector_at(&tally->by_path, mapping ? mapping->path : 0) += count;
	tally->total += count;
}

/* The base name of the file with the most samples, or "". It frees the tally's vector. */
static const char *tally_finish(struct tally *tally, const struct profile *profile)
{
	uint32_t most = 0;

	for (uint32_t path = 0; path < tally->by_path.count; path++)
		if (tally->by_path.items[path] > tally->by_path.items[most])
			most = path;
	vector_free(&tally->by_path);
	return text_base_name(profile_string(profile, most));
}

/* The function that the location's inlined calls are in. */
static const char *location_function(const struct profile *profile, uint32_t location)
{
	struct profile_lines lines = profile_location_lines(profile, location);

	return profile_string(
		profile, profile_function(profile, lines.items[lines.count - 1].function)->name);
}

static enum frame_kind location_kind(const struct profile *profile, uint32_t location)
{
	struct profile_lines lines = profile_location_lines(profile, location);

	return frame_kind_find(profile, profile_function(profile, lines.items[0].function),
			       profile_location_mapping(profile, location));
}

/* Such frames come before the native ones in a truncated stack, and have no part in its end. */
static bool is_interpreted(const struct profile *profile, uint32_t location)
{
	enum frame_kind kind = location_kind(profile, location);

	return frame_kind_is_interpreted(kind) || kind == FRAME_KIND_GAP;
}

static const char *file_to_blame(const struct profile *profile, enum stop stop)
{
	_cleanup_(freep) char *marker = xasprintf(PROFILE_TRUNCATED "%s]", stop_text(stop));
	struct tally tally = {};

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		size_t at = sample.depth - 1;

		if (sample.depth < 2 ||
		    !text_equal(location_function(profile, sample.locations[at]), marker))
			continue;
		do
			at--;
		while (at && is_interpreted(profile, sample.locations[at]));
		tally_add(&tally, profile, sample.locations[at], sample.values[0]);
	}
	return tally_finish(&tally, profile);
}

void advise_on_stacks(const struct profile *profile, const struct counters *counters)
{
	uint64_t all = counters->stops[STOP_WHOLE];
	enum stop most = STOP_FIRST_TRUNCATED;
	const char *file;

	for (enum stop stop = STOP_FIRST_TRUNCATED; stop < STOP_COUNT; stop++) {
		all += counters->stops[stop];
		if (counters->stops[stop] > counters->stops[most])
			most = stop;
	}
	if (counters_whole_share(counters) >= ENOUGH_WHOLE ||
	    all - counters->stops[STOP_WHOLE] < FEWEST_SAMPLES)
		return;
	file = remedies[most].blame ? file_to_blame(profile, most) : "";
	log_info("%.1f%% of stacks end with \"%s\"%s%s; %s",
		 100.0 * (double)counters->stops[most] / (double)all, stop_text(most),
		 *file ? ", most often in " : "", file, remedies[most].text ?: CHECK_PROCESS);
}

void advise_on_interpreters(const struct counters *counters)
{
	if (counters->interpreted_gaps >= FEWEST_SAMPLES &&
	    100.0 * (double)counters->interpreted_gaps >=
		    NOTABLE_UNNAMED * (double)counters->samples)
		log_info(
			"%.0f%% of samples lack some interpreted frames; for a short script, run the interpreter without a wrapper, or run it again",
			100.0 * (double)counters->interpreted_gaps / (double)counters->samples);
}

static bool has_python_frame(const struct profile *profile, struct profile_sample sample)
{
	for (size_t i = 0; i < sample.depth; i++)
		if (location_kind(profile, sample.locations[i]) == FRAME_KIND_PYTHON)
			return true;
	return false;
}

void advise_on_freed_heap(const struct profile *profile)
{
	int64_t allocated = 0, in_use = 0;

	if (profile_kind(profile) != KIND_HEAP)
		return;
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		if (!has_python_frame(profile, sample))
			continue;
		allocated += sample.values[HEAP_ALLOCATED_BYTES];
		in_use += sample.values[HEAP_IN_USE_BYTES];
	}
	if (100.0 * (double)in_use < LITTLE_IN_USE * (double)allocated)
		log_info(
			"Python frees its objects as it exits, so a leak does not show as in use; end the snapshot before the command with -d SECONDS");
}

void advise_on_freed_memory(const struct profile *profile, uint64_t peak)
{
	uint64_t left = 0;

	if (profile_kind(profile) != KIND_MEMORY)
		return;
	vector_foreach(value, &profile->values)
		left += *value;
	if (peak > 2 * left + NOTABLE_PEAK)
		log_info(
			"the command had %s resident at its peak, and released most of it before its end; to see that memory, end the snapshot earlier with -d SECONDS",
			scale_format(scale_choose("bytes", peak), (int64_t)peak, false).text);
}

/* A made-up name is [jit], or FILE+0xADDRESS. */
static bool is_unnamed(const struct profile *profile, uint32_t location)
{
	const struct profile_mapping *mapping = profile_location_mapping(profile, location);
	const char *rest;

	if (!mapping || mapping->is_unnamed)
		return false;
	rest = text_after(location_function(profile, location),
			  text_base_name(profile_string(profile, mapping->path)));
	return rest && (text_after(rest, "+0x") ||
			(!*rest && text_equal(profile_string(profile, mapping->path), "[jit]")));
}

void advise_on_names(const struct profile *profile)
{
	struct tally tally = {};
	const char *file;
	int64_t all = 0;

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		all += sample.values[0];
		if (sample.depth && is_unnamed(profile, sample.locations[0]))
			tally_add(&tally, profile, sample.locations[0], sample.values[0]);
	}
	file = tally_finish(&tally, profile);
	if (tally.total < FEWEST_SAMPLES ||
	    100.0 * (double)tally.total < NOTABLE_UNNAMED * (double)all)
		return;
	log_info(
		"%.0f%% of samples are in functions without a name, most often in %s; %s",
		100.0 * (double)tally.total / (double)all, file,
		text_equal(file, "[jit]") ?
			"have the runtime write a perf map; lsprofd check --pid PID has the flags" :
			"if it is stripped, run a build that is not, install its debug package, or give --debuginfod");
}
