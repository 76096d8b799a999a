#include "symbolize/debug/debuginfod.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/libcurl.h"
#include "base/loopback.h"
#include "base/text.h"
#include "symbolize/debug/debug_paths.h"

#define CONNECT_SECONDS 10L
#define MAX_SECONDS 1800L

/* A server may have to unpack a package before it sends anything. */
#define STALL_SECONDS 90L

struct download {
	struct debuginfod *client;
	int fd;
	int error;
	uint64_t size;
	uint64_t room;
};

static size_t body_write(const char *data, size_t size, size_t count, void *context)
{
	struct download *download = context;
	struct cache_folder *cache = download->client->cache;

	size *= count;
	download->size += size;
	if (download->size > download->room) {
		uint64_t more = MAX(size, MIN(MIB, cache->limit / 16));

		download->room += more;
		download->error = download->size > cache->limit / 2 ?
					  -EFBIG :
					  cache_folder_make_room(cache, more);
		/* Synced in steps, so that no long wait for the disk holds up a shutdown. */
		if (!download->error && fdatasync(download->fd))
			download->error = -errno;
	}
	download->error = download->error ?: io_write_all(download->fd, data, size);
	return download->error ? 0 : size;
}

static int progress_check(void *context, curl_off_t to_receive, curl_off_t received,
			  curl_off_t to_send, curl_off_t sent)
{
	(void)to_receive, (void)received, (void)to_send, (void)sent;
	return ((struct debuginfod *)context)->is_stopping;
}

static CURLcode transfer(struct download *download, const char *url, long *status)
{
	_cleanup_(libcurl_easy_cleanupp) CURL *curl = libcurl()->easy_init();
	CURLcode code;

	libcurl()->easy_setopt(curl, CURLOPT_URL, url);
	loopback_bypass_proxy(curl, url);
	libcurl()->easy_setopt(curl, CURLOPT_USERAGENT, "lsprofd/" VERSION);
	libcurl()->easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	libcurl()->easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
	libcurl()->easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
	libcurl()->easy_setopt(curl, CURLOPT_MAXREDIRS, 4L);
	libcurl()->easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
	libcurl()->easy_setopt(curl, CURLOPT_TIMEOUT, MAX_SECONDS);
	libcurl()->easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	libcurl()->easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1024L);
	libcurl()->easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
	libcurl()->easy_setopt(curl, CURLOPT_MAXFILESIZE_LARGE,
			       (curl_off_t)(download->client->cache->limit / 2));
	libcurl()->easy_setopt(curl, CURLOPT_WRITEFUNCTION, body_write);
	libcurl()->easy_setopt(curl, CURLOPT_WRITEDATA, download);
	libcurl()->easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, progress_check);
	libcurl()->easy_setopt(curl, CURLOPT_XFERINFODATA, download->client);
	libcurl()->easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	/* Otherwise an abort waits for a name lookup to end. */
	libcurl()->easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
#endif
	code = libcurl()->easy_perform(curl);
	libcurl()->easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
	return code;
}

static int server_fetch(struct debuginfod *client, const char *server, const char *build_id,
			const char *name, char *reason)
{
	_cleanup_(freep) char *url = xasprintf("%s%sbuildid/%s/debuginfo", server,
					       text_ends_with(server, "/") ? "" : "/", build_id);
	_cleanup_(closep) int fd =
		cache_folder_open(client->cache, name, O_WRONLY | O_CREAT | O_TRUNC);
	struct download download = { .client = client, .fd = fd, .error = MIN(fd, 0) };
	long status = 0;
	CURLcode code = fd < 0 ? CURLE_WRITE_ERROR : transfer(&download, url, &status);

	if (!code && fdatasync(fd))
		download.error = -errno;
	if ((!code && !download.error) || status == 404)
		return status == 404 ? -ENOENT : 0;
	if (code == CURLE_FILESIZE_EXCEEDED || download.error == -EFBIG) {
		snprintf(reason, DEBUGINFOD_REASON_SIZE, "it is too large; raise --cache-size");
		return -EFBIG;
	}
	if (download.error)
		snprintf(reason, DEBUGINFOD_REASON_SIZE, "%s: %s", client->cache->path,
			 strerrordesc_np(-download.error));
	else if (code == CURLE_HTTP_RETURNED_ERROR)
		snprintf(reason, DEBUGINFOD_REASON_SIZE, "%s: HTTP %ld", server, status);
	else
		snprintf(reason, DEBUGINFOD_REASON_SIZE, "%s: %s", server,
			 libcurl()->easy_strerror(code));
	return -EIO;
}

int debuginfod_fetch(struct debuginfod *client, const struct build_id *id,
		     char reason[DEBUGINFOD_REASON_SIZE])
{
	_cleanup_(freep) char *name = debug_download_name(id);
	_cleanup_(freep) char *partial = xasprintf("%s.%d.partial", name, getpid());
	int folder = client->cache->fd, worst = -ENOENT;
	char build_id[BUILD_ID_TEXT_SIZE];

	/* Many programs share one dwz file. */
	if (faccessat(folder, name, F_OK, 0) == 0)
		return 0;
	build_id_format(id, build_id);
	vector_foreach(server, &client->urls) {
		int err = client->is_stopping ?
				  -ECANCELED :
				  server_fetch(client, *server, build_id, partial, reason);

		if (!err && renameat(folder, partial, folder, name) == 0)
			return 0;
		unlinkat(folder, partial, 0);
		worst = err && err != -ENOENT ? err : worst;
	}
	return client->is_stopping ? -ECANCELED : worst;
}
