#include "daemon/store/rollup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "proto/formats/gzip.h"
#include "proto/formats/pprof.h"
#include "proto/formats/read.h"
#include "proto/profile/labels.h"
#include "proto/profile/waits.h"

/* The last comment. The file's name, the end of its time and its short windows follow. */
#define COMMENT_PREFIX "#rollup "

/* Any other label, such as a pid or a program's own, may have a new value in each sample. */
static const char *kept_keys[] = {
	SERVICE_KEY,	"comm",		  "thread_name", "host",   UNIT_KEY,   "container",
	"container_id", "container_uid",  "namespace",	 "pod",	   "compat",   THREAD_STATE_KEY,
	RESIDENT_KEY,	RESIDENT_PID_KEY, KILLED_KEY,	 WAIT_KEY, HOLDER_KEY, PROFILE_BASE_KEY,
};

static const struct string_vector kept = { .items = kept_keys, .count = ARRAY_SIZE(kept_keys) };

struct rollup_file rollup_of(const struct window_file *windows, size_t count)
{
	uint32_t checksum = 0;

	/* A release that keeps other labels then takes no rollup of this one. */
	vector_foreach(key, &kept)
		checksum = crc32(checksum, (const uint8_t *)*key, strlen(*key) + 1);
	for (const struct window_file *file = windows; file < windows + count; file++) {
		const uint64_t words[] = { file->sequence, file->time, file->duration, file->size };

		checksum = crc32(checksum, (const uint8_t *)words, sizeof(words));
	}
	return (struct rollup_file){ .first = windows[0].sequence,
				     .last = windows[count - 1].sequence,
				     .checksum = checksum,
				     .kind = windows[0].kind };
}

size_t rollup_match(const struct rollup_file *rollup, const struct window_file *windows,
		    size_t count)
{
	const struct window_files all = { .items = (struct window_file *)windows, .count = count };
	size_t length = vector_upper_bound(&all, sequence, rollup->last);

	if (!length || windows[0].sequence != rollup->first || windows[0].kind != rollup->kind ||
	    windows[length - 1].sequence != rollup->last)
		return 0;
	return rollup_of(windows, length).checksum == rollup->checksum ? length : 0;
}

/* It does not end as a window does, so that *.pb.gz has each sample once. */
struct window_name rollup_file_name(const struct rollup_file *rollup)
{
	struct window_name name;

	snprintf(name.text, sizeof(name.text), "%013lu-%013lu-%08x.%s.rollup", rollup->first,
		 rollup->last, rollup->checksum, kinds[rollup->kind].name);
	return name;
}

bool rollup_name_parse(const char *name, struct rollup_file *ret)
{
	struct rollup_file rollup = {};
	char *rest;

	if (!text_ends_with(name, ".rollup"))
		return false;
	rollup.first = strtoull(name, &rest, 10);
	rollup.last = *rest == '-' ? strtoull(rest + 1, &rest, 10) : 0;
	rollup.checksum = *rest == '-' ? strtoul(rest + 1, NULL, 16) : 0;
	for (; rollup.kind < KIND_COUNT; rollup.kind++) {
		if (text_equal(rollup_file_name(&rollup).text, name)) {
			*ret = rollup;
			return true;
		}
	}
	return false;
}

int rollup_compare(const void *first, const void *second)
{
	const struct rollup_file *a = first, *b = second;

	return COMPARE(a->first, b->first) ?: COMPARE(b->last, a->last);
}

void rollup_list(int folder, struct rollup_files *ret)
{
	int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		struct rollup_file rollup;
		struct stat status;

		if (!rollup_name_parse(entry->d_name, &rollup) ||
		    fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
		    !S_ISREG(status.st_mode))
			continue;
		rollup.size = status.st_size;
		vector_push(ret, rollup);
	}
	vector_sort(ret, rollup_compare);
}

struct merge_settings rollup_settings(enum kind kind, size_t limit)
{
	return (struct merge_settings){ .detail = DETAIL_LINES,
					.limit = limit,
					.drops_empty = kind == KIND_HEAP,
					.keys = &kept };
}

bool rollup_serves(const struct merge_settings *settings, enum kind kind)
{
	const struct selector *selector = settings->selector ?: &(struct selector){};

	if (settings->detail > DETAIL_LINES || settings->keeps_moments || !settings->keys ||
	    (kind == KIND_HEAP && !settings->drops_empty))
		return false;
	vector_foreach(key, settings->keys)
		if (!string_vector_has(&kept, *key))
			return false;
	vector_foreach(term, selector)
		if (!string_vector_has(&kept, term->key))
			return false;
	vector_foreach(choice, &selector->choices)
		if (!string_vector_has(&kept, choice->key))
			return false;
	return true;
}

/* A comment is within what gzip's checksum covers, as a note in its header is not. */
struct buffer rollup_encode(const struct rollup_file *rollup, struct merge *merge)
{
	_cleanup_(profile_destroyp) struct profile *profile = merge_finish(merge);
	_cleanup_(freep) char *comment =
		xasprintf(COMMENT_PREFIX "%s %lu %zu", rollup_file_name(rollup).text,
			  profile_end(profile), merge->short_inputs);

	vector_push(&profile->comments, profile_add_string(profile, comment));
	return pprof_encode(profile);
}

static bool comment_take(struct profile *profile, const char *name, size_t *short_windows)
{
	const char *text = profile->comments.count ?
				   profile_string(profile, *vector_last(&profile->comments)) :
				   "";
	char *rest;

	text = text_after(text_after(text, COMMENT_PREFIX) ?: "", name);
	if (!text)
		return false;
	profile->comments.count--;
	profile->end = strtoull(text, &rest, 10);
	*short_windows = strtoull(rest, &rest, 10);
	return !*rest && profile->end >= profile->time && profile->end <= 2 * PROFILE_MAX_SUM;
}

int rollup_decode(const struct rollup_file *rollup, const struct buffer *bytes, size_t limit,
		  struct profile **ret, size_t *short_windows)
{
	_cleanup_(profile_destroyp) struct profile *profile = NULL;
	int err = pprof_read(bytes, limit, &profile);

	if (err)
		return err;
	if (!comment_take(profile, rollup_file_name(rollup).text, short_windows))
		return -EBADMSG;
	*ret = TAKE_PTR(profile);
	return 0;
}

int rollup_read(int folder, const struct rollup_file *rollup, size_t limit, struct profile **ret,
		size_t *short_windows)
{
	_cleanup_(vector_freep) struct buffer bytes = {};
	int err;

	vector_reserve(&bytes, MIN(rollup->size, limit) + 4096);
	err = folder_read(folder, rollup_file_name(rollup).text, limit, &bytes);
	if (err)
		return err;
	/* Only gzip has a checksum. */
	return gzip_is(&bytes) ? rollup_decode(rollup, &bytes, limit, ret, short_windows) :
				 -EBADMSG;
}
