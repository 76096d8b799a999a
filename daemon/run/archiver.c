#include "daemon/run/archiver.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/worker.h"
#include "daemon/http/address.h"
#include "daemon/http/server.h"
#include "daemon/store/folder.h"

#define MAX_WAITING_WINDOWS KIND_COUNT

struct archiver {
	struct monitor *monitor;
	struct worker *worker;
	struct server *status;
	uint64_t claims; /* of the store's folder, when the status server was started */
};

struct archive_job {
	struct job job;
	struct archiver *archiver;
	struct profile *profile;
};

/* This daemon holds the folder's lock, so a socket that is there was left by a dead one. */
static void status_serve(struct archiver *archiver)
{
	struct store *store = archiver->monitor->store;
	uint64_t claims = store_report(store).claims;
	_cleanup_(closep) int folder = claims == archiver->claims ? -1 : store_open_folder(store);
	struct address address = address_in_folder(folder, HISTORY_SOCKET);
	int socket;

	if (folder < 0)
		return;
	unlinkat(folder, HISTORY_SOCKET, 0);
	socket = address_listen(&address);
	if (socket < 0 || fchmodat(folder, HISTORY_SOCKET, 0660, 0))
		return closep(&socket);
	server_destroy(archiver->status);
	archiver->status = server_create(socket, archiver->monitor, true);
	if (archiver->status)
		archiver->claims = claims;
}

int archiver_create(struct monitor *monitor, struct archiver **ret)
{
	_cleanup_(freep) struct archiver *archiver = NEW(struct archiver);
	int err = worker_create("lsprofd-store", 1, -1, &archiver->worker);

	if (err)
		return err;
	archiver->monitor = monitor;
	status_serve(archiver);
	*ret = TAKE_PTR(archiver);
	return 0;
}

void archiver_flush(struct archiver *archiver)
{
	worker_destroy(TAKE_PTR(archiver->worker));
}

void archiver_destroy(struct archiver *archiver)
{
	_cleanup_(closep) int folder = -1;

	if (!archiver)
		return;
	archiver_flush(archiver);
	server_destroy(archiver->status);
	folder = store_open_folder(archiver->monitor->store);
	if (folder >= 0 && archiver->status)
		unlinkat(folder, HISTORY_SOCKET, 0);
	free(archiver);
}

bool archiver_has_room(struct archiver *archiver)
{
	worker_finish(archiver->worker);
	return worker_backlog(archiver->worker) < MAX_WAITING_WINDOWS;
}

static void archive_run(struct job *base)
{
	struct archive_job *job = (struct archive_job *)base;

	store_append_fresh(job->archiver->monitor->store, job->profile);
	pusher_wake(job->archiver->monitor->pusher);
	status_serve(job->archiver);
}

static void archive_finish(struct job *job)
{
	free(job);
}

void archiver_submit(struct archiver *archiver, struct profile *profile)
{
	struct archive_job *job = NEW(struct archive_job);

	*job = (struct archive_job){ { NULL, archive_run, archive_finish }, archiver, profile };
	worker_submit(archiver->worker, &job->job);
}
