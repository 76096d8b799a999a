/*
 * The process that answers one query of the HTTP page from the history. Its arguments are a
 * kind, a limit on memory, gzip or plain, and the request's KEY=VALUE. It has the history folder as
 * standard input. It writes the answer, or else exits with a query_failure and says why on standard
 * error.
 */
#pragma once

#include "daemon/query/query.h"

/* Its argv[0]. */
#define QUERY_PROCESS_NAME "lsprofd-query"

#define QUERY_CHART "chart"
#define QUERY_STACKS "stacks"
#define QUERY_CAUSES "causes"
#define QUERY_PPROF "pprof"

/* Starts a message on standard error that is meant for the user. */
#define QUERY_PREFIX "> "

#define QUERY_SECONDS 60

/* The query processes that may run at once. They share --helper-memory-limit. */
#define MAX_QUERY_PROCESSES 2

int query_process_main(int count, char **arguments);
