/*
 * Asks an opener whether executable memory is a copy of a file's code. The answer is of the moment
 * of the check, so it comes back through the timeline, as an EVENT_REMAP_CHECK.
 */
#pragma once

#include "daemon/inspect/inspector.h"
#include "daemon/kernel/timeline.h"

struct mapping;

/* The caller gives the first two. */
struct remap_checker {
	struct inspector *inspector;
	struct timeline *timeline;
	_Atomic uint64_t paid_until; /* when the time that checks have taken is earned back */
	uint32_t waiting;
};

struct remap_check {
	struct job job;
	struct remap_checker *checker;
	struct mapping *mapping;
	uint32_t pid;
	struct open_request request;

	uint64_t ended;
	int result; /* of opener_open_original() */
	struct opened opened;
	struct original original;
};

/* Whether checks have kept to their share of the time. */
bool remap_check_is_affordable(const struct remap_checker *checker, uint64_t now);

/* Whoever takes the event frees the check, and closes its descriptor. */
void remap_check_start(struct remap_checker *checker, struct mapping *mapping, uint32_t pid,
		       const struct open_request *request);
