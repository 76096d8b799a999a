#include "daemon/common/budget.h"

#include "base/macros.h"
#include "daemon/common/own_cgroup.h"

#define SMALLEST_RING (2 * MIB)

/* With this many bytes for each sample a second, half of the ring holds a second's stack copies. */
#define RING_PER_SAMPLE (8 * KIB)

/* Wall time and memory have a second working area on each CPU, and wall time an IPI buffer. */
static size_t per_cpu(enum kind kind)
{
	return kind == KIND_WALL || kind == KIND_MEMORY ? BUDGET_PER_CPU + BUDGET_PER_CPU / 4 :
							  BUDGET_PER_CPU;
}

size_t budget_smallest(size_t cpus, unsigned int kinds_taken)
{
	size_t sum = 0;

	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		if (kinds_taken & KIND_BIT(kind))
			sum += BUDGET_SMALLEST_BASE + cpus * per_cpu(kind);
	return sum;
}

/* What a kind gets above its minimum, if no limit is given. */
static size_t usual_surplus(unsigned int kinds_taken, enum kind kind)
{
	if (!(kinds_taken & KIND_BIT(kind)))
		return 0;
	return (kind == KIND_CPU ? BUDGET_BASE : BUDGET_FURTHER_BASE) - BUDGET_SMALLEST_BASE;
}

struct budget budget_divide(size_t limit, size_t cpus, unsigned int kinds_taken, enum kind kind)
{
	struct budget budget = { .host.perf_buffer = 256 * KIB, .ring = SMALLEST_RING };
	size_t smallest = budget_smallest(cpus, kinds_taken), usual = 0, base;

	for (enum kind other = 0; other < KIND_COUNT; other++)
		usual += usual_surplus(kinds_taken, other);
	if (!limit) {
		/* The readers of files live in the same cgroup. */
		double allowed = own_cgroup_memory_limit() / 4 * 3;

		limit = (size_t)MIN((double)(smallest + usual), allowed);
	}
	base = BUDGET_SMALLEST_BASE + (size_t)((unsigned __int128)(limit - MIN(limit, smallest)) *
					       usual_surplus(kinds_taken, kind) / MAX(usual, 1));
	budget.total = base + cpus * per_cpu(kind);

	while (2 * budget.ring <= MIN(base / 16 + cpus * 128 * KIB, GIB))
		budget.ring *= 2;
	budget.host.tables = MIN(base / 5, GIB);
	budget.waiting_samples = base / 10;
	budget.host.processes = base / 10;
	budget.host.names = base / 20;
	budget.host.jit_names = base / 64;
	budget.host.definitions = base / 20;
	budget.window = base / 4;
	budget.extra_window = kind == KIND_CPU ? base / 20 : 0;
	budget.tracked = kind == KIND_CPU ? 0 : MIN(base / 16, 64 * MIB);
	budget.sleepers = kind == KIND_WALL ? base / 28 : 0;
	budget.unwritten_windows = base / 16;
	return budget;
}

void budget_fit_ring(struct budget *budget, uint64_t rate)
{
	while (budget->ring > SMALLEST_RING && budget->ring / 2 >= rate * RING_PER_SAMPLE)
		budget->ring /= 2;
}

void host_budget_add(struct host_budget *sum, const struct host_budget *more)
{
	sum->perf_buffer = MAX(sum->perf_buffer, more->perf_buffer);
	sum->tables = MIN(sum->tables + more->tables, GIB);
	sum->processes += more->processes;
	sum->names += more->names;
	sum->jit_names += more->jit_names;
	sum->definitions += more->definitions;
}
