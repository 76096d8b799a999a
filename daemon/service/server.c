#include "daemon/service/server.h"

#include <microhttpd.h>

#include "base/alloc.h"
#include "base/text.h"

#define MAX_CONNECTIONS 64U
#define MAX_CONNECTIONS_PER_CLIENT 32U
#define IDLE_SECONDS 10U
#define CONNECTION_MEMORY (32 * KIB)

#define PLAIN_TEXT "text/plain; charset=utf-8"

struct server {
	struct MHD_Daemon *daemon;
	struct monitor *monitor;
	bool is_private;
};

struct route {
	const char *path;
	const char *content_type;
	void (*write)(const struct overview *overview, struct buffer *out);
	bool is_private;
	bool is_health;
};

static void health_write(const struct overview *overview, struct buffer *out)
{
	buffer_printf(out, "%s\n", *overview->trouble ? overview->trouble : "ok");
}

static const struct route routes[] = {
	{ "/metrics", "text/plain; version=0.0.4; charset=utf-8", overview_write_metrics, false,
	  false },
	{ "/healthz", PLAIN_TEXT, health_write, false, true },
	{ STATUS_ROUTE, "application/json", overview_write_json, true, false },
};

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned int status,
			       const char *content_type, const char *body)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(body), (void *)body, MHD_RESPMEM_MUST_COPY);
	enum MHD_Result result;

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, "Content-Type", content_type);
	MHD_add_response_header(response, "Cache-Control", "no-store");
	MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, "Allow", "GET, HEAD");
	result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result route_answer(const struct server *server, struct MHD_Connection *connection,
				    const struct route *route)
{
	_cleanup_(vector_freep) struct buffer body = {};
	struct overview overview;

	monitor_read(server->monitor, !route->is_health, &overview);
	route->write(&overview, &body);
	return respond(connection,
		       route->is_health && *overview.trouble ? MHD_HTTP_SERVICE_UNAVAILABLE :
							       MHD_HTTP_OK,
		       route->content_type, buffer_string(&body));
}

static enum MHD_Result request_handle(void *context, struct MHD_Connection *connection,
				      const char *path, const char *method, const char *version,
				      const char *upload, size_t *upload_size, void **has_begun)
{
	const struct server *server = context;

	(void)version, (void)upload;
	if (!text_equal(method, "GET") && !text_equal(method, "HEAD"))
		return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT,
			       "only GET and HEAD are served\n");
	if (*upload_size)
		return MHD_NO;
	/* An answer at the first call would close the connection. */
	if (!*has_begun) {
		*has_begun = context;
		return MHD_YES;
	}
	for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
		if (text_equal(path, routes[i].path) &&
		    (server->is_private || !routes[i].is_private))
			return route_answer(server, connection, &routes[i]);
	return respond(connection, MHD_HTTP_NOT_FOUND, PLAIN_TEXT,
		       "there are /metrics and /healthz\n");
}

struct server *server_create(int socket, struct monitor *monitor, bool is_private)
{
	struct server *server = NEW(struct server);

	*server = (struct server){ .monitor = monitor, .is_private = is_private };
	server->daemon = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, request_handle, server,
		MHD_OPTION_LISTEN_SOCKET, socket, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, is_private ? 0 : MAX_CONNECTIONS_PER_CLIENT,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
		CONNECTION_MEMORY, MHD_OPTION_END);
	if (!server->daemon)
		free(TAKE_PTR(server));
	return server;
}

void server_destroy(struct server *server)
{
	if (server)
		MHD_stop_daemon(server->daemon);
	free(server);
}
