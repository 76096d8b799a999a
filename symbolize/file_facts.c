#include "symbolize/file_facts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/clock.h"

static uint64_t nanoseconds(struct statx_timestamp time)
{
	return (uint64_t)time.tv_sec * SECOND + time.tv_nsec;
}

int file_id_read(int fd, struct file_id *ret, uint64_t *born)
{
	struct statx status;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME,
		  &status))
		return -errno;
	if (!S_ISREG(status.stx_mode))
		return -EINVAL;
	*ret = (struct file_id){
		.device = makedev(status.stx_dev_major, status.stx_dev_minor),
		.inode = status.stx_ino,
		.size = status.stx_size,
		.modified = nanoseconds(status.stx_mtime),
		.changed = nanoseconds(status.stx_ctime),
		.owner = status.stx_uid,
		.links = status.stx_nlink,
	};
	if (born)
		*born = status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0;
	return 0;
}

const struct code_segment *file_facts_segment(const struct file_facts *facts, uint64_t offset)
{
	for (uint32_t i = 0; i < facts->segment_count; i++)
		if (offset - facts->segments[i].offset < facts->segments[i].size)
			return &facts->segments[i];
	return NULL;
}

void build_id_format(const struct build_id *id, char text[BUILD_ID_TEXT_SIZE])
{
	for (size_t i = 0; i < 2UL * id->size; i++)
		*text++ = "0123456789abcdef"[id->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
	*text = 0;
}

static bool link_check(struct debug_link *link)
{
	link->path[MAX_LINK_SIZE - 1] = 0;
	return link->build_id.size <= MAX_BUILD_ID_SIZE;
}

bool file_facts_check(struct file_facts *facts)
{
	return facts->format <= FORMAT_NATIVE_ELF && facts->build_id.size <= MAX_BUILD_ID_SIZE &&
	       facts->segment_count <= MAX_CODE_SEGMENTS && link_check(&facts->debug_file) &&
	       link_check(&facts->shared_file) && runtime_facts_check(&facts->interpreter) &&
	       facts->labels.kind < LABEL_KINDS && facts->labels.access < TLS_ACCESSES &&
	       !strchr(facts->debug_file.path, '/');
}
