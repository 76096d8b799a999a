#include "daemon/http/server.h"

#include <stdatomic.h>
#include <strings.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/lock.h"
#include "base/text.h"
#include "daemon/http/exchange.h"
#include "daemon/http/libmhd.h"
#include "daemon/query/query_process.h"

#define MAX_CONNECTIONS 64U
#define MAX_CONNECTIONS_PER_CLIENT 32U
#define CONNECTION_MEMORY (32 * KIB)
#define STACK_SIZE (512 * KIB)
#define MAX_ARGUMENTS 64

/* A client that sends a byte now and then is never idle, so there are deadlines too. */
#define IDLE_SECONDS 10U
#define REQUEST_TIMEOUT (15 * SECOND)
#define ANSWER_TIMEOUT MINUTE

#define PAGE_POLICY                                                                   \
	"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; " \
	"img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "    \
	"frame-ancestors 'none'"

struct client {
	int socket;
	_Atomic uint64_t deadline;
	bool has_query_slot;
};

struct server {
	struct MHD_Daemon *daemon;
	struct monitor *monitor;
	bool is_private;
	int stop_fd;
	int query_slots_fd;

	pthread_mutex_t lock;
	struct access access;
	VECTOR(struct client *) clients;
};

enum audience {
	FOR_ANYONE,
	FOR_THE_GROUP,
	FOR_THE_AUTHORIZED, /* the route shows every user's stacks */
};

struct route {
	const char *path;
	enum audience audience;
	void (*answer)(struct exchange *exchange);
};

static void route_metrics(struct exchange *exchange)
{
	struct overview overview;

	monitor_read(exchange->monitor, true, clock_now(), &overview);
	exchange->content_type = "text/plain; version=0.0.4; charset=utf-8";
	overview_write_metrics(&overview, &exchange->body);
}

static void route_health(struct exchange *exchange)
{
	struct overview overview;

	monitor_read(exchange->monitor, false, clock_now(), &overview);
	if (*overview.trouble)
		exchange_refuse(exchange, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", overview.trouble);
	else
		buffer_append_string(&exchange->body, "ok\n");
}

static void route_status(struct exchange *exchange)
{
	struct overview overview;

	monitor_read(exchange->monitor, true, clock_now(), &overview);
	exchange->content_type = "application/json";
	overview_write_json(&overview, &exchange->body);
}

static const struct route routes[] = {
	{ .path = "/metrics", .audience = FOR_ANYONE, .answer = route_metrics },
	{ .path = "/healthz", .audience = FOR_ANYONE, .answer = route_health },
	{ .path = STATUS_ROUTE, .audience = FOR_THE_GROUP, .answer = route_status },
	{ .path = "/", .audience = FOR_THE_AUTHORIZED, .answer = route_home },
	{ .path = "/history/chart", .audience = FOR_THE_AUTHORIZED, .answer = route_chart },
	{ .path = "/history/stacks", .audience = FOR_THE_AUTHORIZED, .answer = route_stacks },
	{ .path = "/history/causes", .audience = FOR_THE_AUTHORIZED, .answer = route_causes },
	{ .path = "/history/profile", .audience = FOR_THE_AUTHORIZED, .answer = route_download },
	{ .path = "/debug/pprof/profile", .audience = FOR_THE_AUTHORIZED, .answer = route_scrape },
};

static const char *header_find(struct MHD_Connection *connection, const char *name)
{
	return libmhd()->lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

/* The bearer token, or the basic password, which a browser can prompt for. To be freed. */
static char *token_find(struct MHD_Connection *connection)
{
	const char *header = header_find(connection, "Authorization");
	char *password = NULL, *token;

	if (header && strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0)
		return xstrdup(header + strlen("Bearer") + strspn(header + strlen("Bearer"), " "));
	libmhd()->free(libmhd()->basic_auth_get_username_password(connection, &password));
	token = password ? xstrdup(password) : NULL;
	libmhd()->free(password);
	return token;
}

/* The token's file is read without the lock, which the event loop takes. */
static struct access access_snapshot(struct server *server)
{
	LOCK_SCOPE(&server->lock);
	return access_copy(&server->access);
}

static bool is_authorized(struct server *server, struct MHD_Connection *connection,
			  struct exchange *exchange)
{
	static const struct {
		unsigned int status;
		const char *text;
	} refusals[] = {
		[VERDICT_SWITCHED_OFF] = { MHD_HTTP_FORBIDDEN,
					   "profiles show every user's stacks, so they are not served; set listen-token-file, or listen-open" },
		[VERDICT_WRONG_HOST] = { MHD_HTTP_FORBIDDEN,
					 "that Host is not this server's; use its address, or add the name with listen-host" },
		[VERDICT_NO_TOKEN] = { MHD_HTTP_SERVICE_UNAVAILABLE,
				       "the server cannot read its token; lsprofd check says why" },
		[VERDICT_WRONG_TOKEN] = { MHD_HTTP_UNAUTHORIZED,
					  "the token is missing or wrong; give it as a bearer token, or as the password of any user" },
	};
	_cleanup_(access_deinit) struct access access = access_snapshot(server);
	_cleanup_(freep) char *token = token_find(connection);
	enum verdict verdict = access_judge(&access, header_find(connection, "Host"), token);

	if (verdict != VERDICT_ALLOWED)
		exchange_refuse(exchange, refusals[verdict].status, "%s", refusals[verdict].text);
	return verdict == VERDICT_ALLOWED;
}

static enum MHD_Result argument_note(void *context, enum MHD_ValueKind kind, const char *key,
				     const char *value)
{
	(void)kind;
	vector_push((struct label_vector *)context, (struct label){ key, value ?: "" });
	return MHD_YES;
}

static void route_run(struct server *server, struct MHD_Connection *connection, const char *path,
		      struct exchange *exchange)
{
	const struct route *route = routes;

	while (route < routes + ARRAY_SIZE(routes) && !text_equal(path, route->path))
		route++;
	if (route == routes + ARRAY_SIZE(routes) ||
	    (route->audience == FOR_THE_GROUP && !server->is_private))
		return exchange_refuse(exchange, MHD_HTTP_NOT_FOUND,
				       "there are /, /debug/pprof/profile, /metrics and /healthz");
	if (route->audience == FOR_THE_AUTHORIZED && !is_authorized(server, connection, exchange))
		return;
	libmhd()->get_connection_values(connection, MHD_GET_ARGUMENT_KIND, argument_note,
					&exchange->arguments);
	if (exchange->arguments.count > MAX_ARGUMENTS)
		return exchange_refuse(exchange, MHD_HTTP_BAD_REQUEST, "give at most %d arguments",
				       MAX_ARGUMENTS);
	exchange->takes_gzip = strstr(header_find(connection, "Accept-Encoding") ?: "", "gzip");
	route->answer(exchange);
}

static void headers_add(struct MHD_Response *response, const struct exchange *exchange)
{
	_cleanup_(freep) char *disposition =
		xasprintf("attachment; filename=%s", exchange->file_name ?: "");

	libmhd()->add_response_header(response, "Content-Type", exchange->content_type);
	libmhd()->add_response_header(response, "Cache-Control", "no-store");
	libmhd()->add_response_header(response, "X-Content-Type-Options", "nosniff");
	libmhd()->add_response_header(response, "Content-Security-Policy", PAGE_POLICY);
	libmhd()->add_response_header(response, "Cross-Origin-Resource-Policy", "same-origin");
	if (exchange->is_gzipped)
		libmhd()->add_response_header(response, "Content-Encoding", "gzip");
	if (exchange->file_name)
		libmhd()->add_response_header(response, "Content-Disposition", disposition);
	if (exchange->status == MHD_HTTP_METHOD_NOT_ALLOWED)
		libmhd()->add_response_header(response, "Allow", "GET, HEAD");
	if (exchange->status == MHD_HTTP_UNAUTHORIZED)
		libmhd()->add_response_header(response, "WWW-Authenticate",
					      "Basic realm=\"lsprofd\", charset=\"UTF-8\"");
	/* With it, go tool pprof shows the text of an error. */
	if (exchange->status != MHD_HTTP_OK)
		libmhd()->add_response_header(response, "X-Go-Pprof", "1");
}

static enum MHD_Result respond(struct MHD_Connection *connection, struct exchange *exchange)
{
	struct MHD_Response *response;
	enum MHD_Result result;
	struct stat status;

	if (exchange->body_fd < 0)
		response = libmhd()->create_response_from_buffer(
			exchange->body.count, exchange->body.items, MHD_RESPMEM_MUST_COPY);
	else if (fstat(exchange->body_fd, &status))
		response = NULL;
	else if ((response = libmhd()->create_response_from_fd(status.st_size, exchange->body_fd)))
		take_fd(&exchange->body_fd);
	if (!response)
		return MHD_NO;
	headers_add(response, exchange);
	result = libmhd()->queue_response(connection, exchange->status, response);
	libmhd()->destroy_response(response);
	return result;
}

static void exchange_deinit(struct exchange *exchange)
{
	vector_free(&exchange->arguments);
	vector_free(&exchange->body);
	closep(&exchange->body_fd);
}

static struct client *client_of(struct MHD_Connection *connection)
{
	return libmhd()
		->get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
		->socket_context;
}

static enum MHD_Result request_handle(void *context, struct MHD_Connection *connection,
				      const char *path, const char *method, const char *version,
				      const char *upload, size_t *upload_size, void **has_begun)
{
	struct server *server = context;
	struct client *client = client_of(connection);
	_cleanup_(exchange_deinit) struct exchange exchange = { .monitor = server->monitor,
								.socket = client->socket,
								.stop_fd = server->stop_fd,
								.query_slots_fd =
									server->query_slots_fd,
								.status = MHD_HTTP_OK,
								.content_type = PLAIN_TEXT,
								.body_fd = -1 };

	(void)version, (void)upload;
	if (!text_equal(method, "GET") && !text_equal(method, "HEAD")) {
		exchange_refuse(&exchange, MHD_HTTP_METHOD_NOT_ALLOWED,
				"only GET and HEAD are served");
		return respond(connection, &exchange);
	}
	if (*upload_size)
		return MHD_NO;
	/* An answer at the first call would close the connection. */
	if (!*has_begun) {
		*has_begun = context;
		return MHD_YES;
	}
	/* Each route has its own deadline. Setting the idle timeout afterwards restarts it. */
	client->deadline = NEVER;
	libmhd()->set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
	route_run(server, connection, path, &exchange);
	libmhd()->set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, IDLE_SECONDS);
	client->deadline = clock_now() + ANSWER_TIMEOUT;
	client->has_query_slot = exchange.has_query_slot;
	return respond(connection, &exchange);
}

static void query_slot_release(const struct server *server, struct client *client)
{
	if (client->has_query_slot)
		eventfd_write(server->query_slots_fd, 1);
	client->has_query_slot = false;
}

static void request_end(void *context, struct MHD_Connection *connection, void **has_begun,
			enum MHD_RequestTerminationCode reason)
{
	struct client *client = client_of(connection);

	(void)has_begun, (void)reason;
	query_slot_release(context, client);
	client->deadline = clock_now() + REQUEST_TIMEOUT;
}

/* libmicrohttpd closes a socket only after this call, so a listed client has an open one. */
static void connection_note(void *context, struct MHD_Connection *connection, void **slot,
			    enum MHD_ConnectionNotificationCode event)
{
	struct server *server = context;
	struct client *client = *slot;

	LOCK_SCOPE(&server->lock);
	if (event == MHD_CONNECTION_NOTIFY_STARTED) {
		*slot = client = NEW(struct client);
		client->socket =
			libmhd()->get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
				->connect_fd;
		client->deadline = clock_now() + REQUEST_TIMEOUT;
		vector_push(&server->clients, client);
		return;
	}
	for (size_t i = 0; i < server->clients.count; i++)
		if (server->clients.items[i] == client)
			vector_remove(&server->clients, i, 1);
	query_slot_release(server, client);
	free(client);
}

void server_periodic(struct server *server)
{
	uint64_t now = clock_now();

	LOCK_SCOPE(&server->lock);
	vector_foreach(client, &server->clients)
		if (now > (*client)->deadline)
			shutdown((*client)->socket, SHUT_RDWR);
}

void server_set_access(struct server *server, const struct access *access)
{
	LOCK_SCOPE(&server->lock);
	access_deinit(&server->access);
	server->access = access_copy(access);
}

void server_prepare(void)
{
	libmhd();
}

struct server *server_create(int socket, struct monitor *monitor, bool is_private)
{
	struct server *server = NEW(struct server);

	*server = (struct server){ .monitor = monitor,
				   .is_private = is_private,
				   .stop_fd = eventfd(0, EFD_CLOEXEC),
				   .query_slots_fd =
					   eventfd(MAX_QUERY_PROCESSES,
						   EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE),
				   .lock = PTHREAD_MUTEX_INITIALIZER };
	if (server->stop_fd < 0 || server->query_slots_fd < 0)
		close(socket);
	else
		server->daemon = libmhd()->start_daemon(
			MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC,
			0, NULL, NULL, request_handle, server, MHD_OPTION_LISTEN_SOCKET, socket,
			MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
			MHD_OPTION_PER_IP_CONNECTION_LIMIT,
			is_private ? 0 : MAX_CONNECTIONS_PER_CLIENT, MHD_OPTION_CONNECTION_TIMEOUT,
			IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY,
			MHD_OPTION_THREAD_STACK_SIZE, STACK_SIZE, MHD_OPTION_NOTIFY_CONNECTION,
			connection_note, server, MHD_OPTION_NOTIFY_COMPLETED, request_end, server,
			MHD_OPTION_END);
	if (!server->daemon)
		server_destroy(TAKE_PTR(server));
	return server;
}

void server_destroy(struct server *server)
{
	if (!server)
		return;
	eventfd_write(server->stop_fd, 1);
	if (server->daemon)
		libmhd()->stop_daemon(server->daemon);
	closep(&server->stop_fd);
	closep(&server->query_slots_fd);
	access_deinit(&server->access);
	vector_free(&server->clients);
	free(server);
}
