/* A namer's threads, and the deadlines that get a closed window stored on time. */
#include "daemon/naming/naming.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

/* From when a window has all its samples. */
#define DWARF_DEADLINE (5 * SECOND)
#define NAMING_DEADLINE (10 * SECOND)

/* Jobs point to their window, so it stays behind for them, and a new one takes its contents. */
static struct window *window_detach(struct namer *namer, struct window *window)
{
	struct window *moved = xmemdup(window, sizeof(*window));

	*window = (struct window){ .closed = moved->closed, .jobs = moved->jobs };
	vector_push(&namer->abandoned, window);
	moved->jobs = 0;
	return moved;
}

void namer_give_up(struct namer *namer, struct window **slot)
{
	struct window *window = *slot;

	if (window_is_named(window))
		return;
	vector_foreach(unnamed, &window->unnamed)
		file_release(unnamed->file);
	vector_foreach(unnamed, &window->unnamed_in_jits)
		unnamed->jit->holds--;
	window->unnamed.count = window->unnamed_in_jits.count = window->unnamed_in_kernel.count = 0;
	window->names_late += locations_name_rest(window);
	*slot = window_detach(namer, window);
}

void namer_keep_deadlines(struct namer *namer, struct window **window, uint64_t now)
{
	uint64_t since = (*window)->naming_since ?: now;

	(*window)->naming_since = since;
	if (window_is_named(*window))
		return;
	/* After a long pause of the loop, symbols still get their time. */
	if (!(*window)->is_hurried && now >= since + DWARF_DEADLINE) {
		(*window)->naming_since = now - DWARF_DEADLINE;
		namer_hurry(namer, *window);
	} else if (now >= since + NAMING_DEADLINE) {
		namer_give_up(namer, window);
	}
}

static void abandoned_free(struct namer *namer)
{
	size_t kept = 0;

	vector_foreach(window, &namer->abandoned) {
		if ((*window)->jobs)
			namer->abandoned.items[kept++] = *window;
		else
			free(*window);
	}
	namer->abandoned.count = kept;
}

int namer_init(struct namer *namer, struct host *host)
{
	namer->host = host;
	return worker_create("lsprofd-name", MAX_DWARF_JOBS + 1, host->notify_fd, &namer->worker);
}

void namer_finish_jobs(struct namer *namer)
{
	worker_finish(namer->worker);
	abandoned_free(namer);
}

void namer_deinit(struct namer *namer)
{
	worker_destroy(TAKE_PTR(namer->worker));
	abandoned_free(namer);
	vector_free(&namer->abandoned);
	vector_free(&namer->dwarf_jobs);
	kallsyms_deinit(&namer->kallsyms);
}
