/* Answers HTTP on a thread of its own. It changes nothing, and cannot delay sampling. */
#pragma once

#include "daemon/service/monitor.h"

#define STATUS_ROUTE "/status"

struct server;

/* Takes the listening @socket. Only a server that @is_private tells the status. NULL on failure. */
struct server *server_create(int socket, struct monitor *monitor, bool is_private);
void server_destroy(struct server *server);
