#include "proto/formats/read.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/text.h"
#include "proto/formats/gzip.h"

#define GIVE_EITHER "; give pprof or folded stacks"

static bool starts_with(const struct buffer *file, const char *magic)
{
	return file->count >= strlen(magic) && memcmp(file->items, magic, strlen(magic)) == 0;
}

/* Names a format that lsprofd cannot read but people may give it, for the error message. */
static const char *foreign_format_name(const struct buffer *file)
{
	static const struct {
		const char *magic;
		const char *name;
	} foreign[] = {
		{ "PERFILE2", "perf's own format" },
		{ "\177ELF", "a program" },
		{ "\xff\xfe", "bad UTF-16" },
		{ "\xfe\xff", "bad UTF-16" },
		{ "<!", "a web page" },
		{ "<?xml", "XML" },
		{ "{\"", "JSON" },
		{ "FLR", "a Java flight recording" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(foreign); i++)
		if (starts_with(file, foreign[i].magic))
			return foreign[i].name;
	return NULL;
}

/* The same for those that Go's pprof can convert. */
static const char *legacy_format_name(const struct buffer *file)
{
	static const uint64_t wide_header[] = { 0, 3, 0 };
	static const uint32_t narrow_header[] = { 0, 3, 0 };

	if (file->count >= sizeof(wide_header) &&
	    (!memcmp(file->items, wide_header, sizeof(wide_header)) ||
	     !memcmp(file->items, narrow_header, sizeof(narrow_header))))
		return "a CPU profile of gperftools";
	if (starts_with(file, "heap profile:") || starts_with(file, "heap_v2/"))
		return "a legacy heap profile of gperftools, jemalloc or Go";
	if (starts_with(file, "goroutine profile:") || starts_with(file, "threadcreate profile:") ||
	    starts_with(file, "--- contention") || starts_with(file, "--- mutex"))
		return "a legacy profile of Go";
	return NULL;
}

static char *failure_explain(const struct buffer *file, int err, size_t bad_line)
{
	if (err == -EFBIG)
		return xstrdup("it takes too much memory; raise --memory-limit if you trust it");
	if (err == -ENOTSUP)
		return xasprintf("it has more than %d sample types; make it with fewer",
				 PROFILE_MAX_TYPES);
	if (err == -ELOOP)
		return xasprintf("a stack has more than %d frames; it is likely corrupt",
				 READ_MAX_DEPTH);
	if (err == -EOVERFLOW)
		return xstrdup("its values add up to more than 2^62; it is likely corrupt");
	if (legacy_format_name(file))
		return xasprintf("it is %s; convert it with go tool pprof -proto PROGRAM FILE",
				 legacy_format_name(file));
	if (foreign_format_name(file))
		return xasprintf("it is %s" GIVE_EITHER, foreign_format_name(file));
	if (bad_line)
		return xasprintf("line %zu does not end in a whole number" GIVE_EITHER, bad_line);
	return xstrdup("it is corrupt, cut short, or no profile" GIVE_EITHER);
}

int profile_read(const struct buffer *file, size_t limit, struct profile **ret, char **why)
{
	_cleanup_(vector_freep) struct buffer plain = {}, converted = {};
	size_t bad_line = 0;
	int err = 0;

	/* The smaller the limit, the sooner a gzip bomb is refused. */
	if (gzip_is(file)) {
		err = gzip_read(file, limit / 4, &plain);
		file = &plain;
	}
	if (err == -EBADMSG) {
		*why = xstrdup("its gzip stream is corrupt or cut short; copy it again");
		return err;
	}
	if (!err && file->count <= limit / 4 && text_from_utf16(file, &converted))
		file = &converted;
	if (!err && !file->count) {
		*why = xstrdup("it is empty" GIVE_EITHER);
		return -EBADMSG;
	}
	/* The first string of pprof is empty, so it always has a zero byte. */
	if (!err)
		err = gzip_is(file) || legacy_format_name(file) ?
			      -EBADMSG :
		      memchr(file->items, 0, file->count) ?
			      pprof_read(file, limit, ret) :
			      folded_read(file, limit, ret, &bad_line);
	if (err)
		*why = failure_explain(file, err, bad_line);
	return err;
}
