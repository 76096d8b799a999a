#include "daemon/budget.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"

/* The tightest limit from a cgroup up to the root. */
static size_t limit_along(const char *mount, char *path, const char *file)
{
	size_t tightest = SIZE_MAX;

	for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
		_cleanup_(freep) char *name = NULL;
		int64_t value;

		*end = 0;
		name = xasprintf("%s%s/%s", mount, path, file);
		if (io_read_number(name, &value) == 0 && value > 0)
			tightest = MIN(tightest, (size_t)value);
	}
	return tightest;
}

static size_t cgroup_limit(void)
{
	_cleanup_(vector_freep) struct buffer text = {};
	size_t limit = SIZE_MAX;

	if (io_read_file("/proc/self/cgroup", 64 * KIB, &text))
		return limit;
	for (char *rest = buffer_string(&text), *line; (line = strsep(&rest, "\n"));) {
		char *memory = strstr(line, ":memory:");
		size_t found = SIZE_MAX;

		if (text_after(line, "0::"))
			found = limit_along("/sys/fs/cgroup", line + 3, "memory.max");
		else if (memory)
			found = limit_along("/sys/fs/cgroup/memory", memory + strlen(":memory:"),
					    "memory.limit_in_bytes");
		limit = MIN(limit, found);
	}
	return limit;
}

size_t budget_smallest(size_t cpus)
{
	return BUDGET_SMALLEST_BASE + cpus * BUDGET_PER_CPU;
}

struct budget budget_divide(size_t limit, size_t cpus)
{
	struct budget budget = { .total = limit, .perf_buffer = 256 * KIB, .ring = 2 * MIB };
	size_t base;

	if (!limit) {
		/* The readers of files live in the same cgroup. */
		size_t allowed = cgroup_limit() / 4 * 3;

		budget.total = MIN(BUDGET_BASE + cpus * BUDGET_PER_CPU, allowed);
	}
	budget.total = MAX(budget.total, budget_smallest(cpus));
	base = budget.total - cpus * BUDGET_PER_CPU;

	while (2 * budget.ring <= MIN(base / 16 + cpus * 128 * KIB, GIB))
		budget.ring *= 2;
	budget.tables = MIN(base / 5, GIB);
	budget.waiting_samples = base / 10;
	budget.processes = base / 10;
	budget.names = base / 20;
	budget.jit_names = base / 64;
	budget.definitions = base / 20;
	budget.window = base / 4;
	budget.extra_window = base / 20;
	budget.unwritten_windows = base / 16;
	return budget;
}
