/* Sees that a closed window is stored on time, with the names that it has by then. */
#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/naming/naming.h"

/* From when a window has all its samples. */
#define DWARF_DEADLINE (5 * SECOND)
#define NAMING_DEADLINE (10 * SECOND)

/* Jobs point to their window, so it stays behind for them, and a new one takes its contents. */
static struct window *window_detach(struct namer *namer, struct window *window)
{
	struct window *moved = xmemdup(window, sizeof(*window));

	*window = (struct window){ .settings = moved->settings,
				   .closed = moved->closed,
				   .jobs = moved->jobs };
	vector_push(&namer->abandoned, window);
	moved->jobs = 0;
	return moved;
}

static struct window *names_give_up(struct namer *namer, struct window *window)
{
	vector_foreach(unnamed, &window->unnamed)
		file_release(unnamed->file);
	vector_foreach(unnamed, &window->unnamed_in_jits)
		unnamed->jit->holds--;
	window->unnamed.count = window->unnamed_in_jits.count = window->unnamed_in_kernel.count = 0;
	window->names_late += locations_name_rest(window);
	return window_detach(namer, window);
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
		*window = names_give_up(namer, *window);
	}
}

void namer_free_abandoned(struct namer *namer)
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

void namer_deinit(struct namer *namer)
{
	namer_free_abandoned(namer);
	vector_free(&namer->abandoned);
	vector_free(&namer->dwarf_jobs);
	kallsyms_deinit(&namer->kallsyms);
}
