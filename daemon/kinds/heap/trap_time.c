#include "daemon/kinds/heap/trap_time.h"

#include <errno.h>
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/inspect/proc_maps.h"
#include "daemon/kernel/uprobes.h"

#define ROUNDS 8
#define HITS_PER_ROUND 16

/* No trap is faster, so a lower time is that of a coarse clock. */
#define MIN_TRAP_TIME 500

/* The kernel single-steps its first instruction, which is the costliest way. */
static uint64_t subject(uint64_t first, uint64_t second)
{
	return first ^ second;
}

static int subject_locate(uint64_t *offset)
{
	_cleanup_(fclosep) FILE *maps = fopen("/proc/self/maps", "re");
	uint64_t address = (uintptr_t)subject;
	char text[MAP_LINE_SIZE];
	struct map_line line;

	while (map_line_read(maps, text, &line)) {
		if (address < line.entry.start || address >= line.entry.end)
			continue;
		*offset = address - line.entry.start + line.entry.offset;
		return 0;
	}
	return -ENOENT;
}

static uint64_t round_time(void)
{
	uint64_t (*volatile call)(uint64_t, uint64_t) = subject;
	uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);

	for (int i = 0; i < HITS_PER_ROUND; i++)
		call(start, i);
	return clock_read(CLOCK_THREAD_CPUTIME_ID) - start;
}

int trap_time_measure(const struct sampler_maps *maps, uint64_t *ret)
{
	_cleanup_(closep) int file = open("/proc/self/exe", O_PATH | O_CLOEXEC);
	bool has_links = maps->base.has_uprobe_links;
	struct uprobe_target target = { .program = has_links ? maps->link_program :
							       maps->probe_program,
					.file = file,
					.pid = getpid() };
	uint64_t offset = 0, least = NEVER;
	int probe = file < 0 ? -errno : subject_locate(&offset);

	if (probe)
		return probe;
	probe = has_links ? uprobes_link(target, &offset, 1) : uprobe_event_open(target, offset);
	if (probe < 0)
		return probe;
	for (int i = 0; i < ROUNDS; i++) {
		uint64_t time = round_time();

		least = MIN(least, time);
	}
	*ret = MAX(least / HITS_PER_ROUND, MIN_TRAP_TIME);
	return probe;
}
