/* Answers HTTP, on a thread for each connection. It changes nothing, and cannot delay sampling. */
#pragma once

#include "daemon/health/monitor.h"
#include "daemon/http/access.h"

#define STATUS_ROUTE "/status"

struct server;

/* Loads the library, so that a missing one ends the start and not a reload. */
void server_prepare(void);

/* Takes the listening @socket. Only a server that @is_private tells the status. NULL on failure. */
struct server *server_create(int socket, struct monitor *monitor, bool is_private);
void server_destroy(struct server *server);

/* Until this is called, nobody may see profiles. It copies @access. */
void server_set_access(struct server *server, const struct access *access);

/* Cuts off clients that have taken too long. Call it about once a second; it does not block. */
void server_periodic(struct server *server);
