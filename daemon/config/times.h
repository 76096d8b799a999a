/* Parses points in time as people give them. All times are by CLOCK_REALTIME. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/store/history.h"

/*
 * Takes now; 10m, -10m or 10m ago; 03:00[:00]; 2026-01-31[ 03:00[:00]], with T for the space and
 * with Z, UTC or an offset; and @SECONDS. A time of day is the first after @after, or with 0 the
 * latest before @now.
 */
bool time_parse(const char *text, uint64_t now, uint64_t after, uint64_t *ret);

/* @since and @until have passed time_parse(). NULL leaves that end open. */
struct time_range time_range_parse(const char *since, const char *until, uint64_t now);
