/*
 * The process that answers one question of the HTTP page from the history. Its arguments are a
 * kind, a limit on memory, gzip or plain, and the request's KEY=VALUE. It has the folder for
 * standard input. It writes the answer, or else exits with a query_failure and says why on standard
 * error.
 */
#pragma once

#include "daemon/query/query.h"

/* Its argv[0]. */
#define QUESTION_NAME "lsprofd-query"

#define QUESTION_CHART "chart"
#define QUESTION_STACKS "stacks"
#define QUESTION_PPROF "pprof"

/* Before what it says for the user to read. */
#define QUESTION_PREFIX "> "

#define QUESTION_SECONDS 60

/* At once. They share --helper-memory-limit. */
#define MAX_QUESTIONS 2

int question_main(int count, char **arguments);
