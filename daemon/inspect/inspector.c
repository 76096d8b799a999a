#include "daemon/inspect/inspector.h"

#include "base/cleanup.h"

/* Warm readers may take this part of the readers' memory limit, beside it. */
#define WARM_READER_SHARE 64

int inspector_init(struct inspector *inspector, uint64_t helper_memory_limit, int notify_fd)
{
	struct opener_thread idle = { .opener.helper = &inspector->helper };
	int err = helper_start(&inspector->helper, helper_memory_limit);

	reader_pool_init(&inspector->warm_readers, helper_memory_limit / WARM_READER_SHARE);
	inspector->open = inspector->search = inspector->peek = idle;
	err = err ?: worker_create("lsprofd-open", 1, notify_fd, &inspector->open.worker);
	err = err ?: worker_create("lsprofd-find", 1, notify_fd, &inspector->search.worker);
	return err ?: worker_create("lsprofd-peek", 1, notify_fd, &inspector->peek.worker);
}

void inspector_deinit(struct inspector *inspector)
{
	if (!inspector->open.opener.helper)
		return;
	opener_close(&inspector->open.opener);
	opener_close(&inspector->search.opener);
	opener_close(&inspector->peek.opener);
	reader_pool_deinit(&inspector->warm_readers);
	helper_stop(&inspector->helper);
}

void inspector_finish_jobs(struct inspector *inspector)
{
	worker_finish(inspector->open.worker);
	worker_finish(inspector->search.worker);
	worker_finish(inspector->peek.worker);
}

void inspector_cancel_jobs(struct inspector *inspector)
{
	worker_destroy(TAKE_PTR(inspector->search.worker));
	worker_destroy(TAKE_PTR(inspector->peek.worker));
	worker_destroy(TAKE_PTR(inspector->open.worker));
}
