/* The event loop's published status, for the threads that serve health, metrics and status. */
#pragma once

#include "daemon/common/own_cost.h"
#include "daemon/delivery/pusher.h"
#include "daemon/health/liveness.h"
#include "daemon/health/quality.h"
#include "daemon/kernel/sampler.h"
#include "daemon/kinds/scrapes.h"
#include "daemon/limit/limiter.h"
#include "proto/profile/quantity.h"

#define MONITOR_TEXT_SIZE 512

struct loop_status {
	uint64_t started;	/* by CLOCK_REALTIME */
	uint64_t turn_began_at; /* of the last finished turn */
	uint64_t window_at;	/* when the last window was stored, or sampling began */
	unsigned int kinds;	/* a bit for each */
	uint64_t frequency;
	uint64_t interval;
	uint64_t memory_limit;
	uint64_t helper_memory_limit;
	struct counters counters;
	struct sampler_health sampler;
	uint64_t losing_since; /* with no sample kept; or 0 */
	uint64_t lost_at;
	struct quality quality;
	struct limit_status limit;
	uint64_t reloads;
	uint64_t failed_reloads;
	const char *protocol;
	char host[MONITOR_TEXT_SIZE]; /* as the label has it */
	char url[MONITOR_TEXT_SIZE];
	char reload_error[MONITOR_TEXT_SIZE]; /* of the last reload, or "" */
};

struct overview {
	struct loop_status loop;
	struct store_report store;
	struct push_report push;
	struct own_cost cost;
	const char *state_dir;
	char trouble[MONITOR_TEXT_SIZE]; /* why the daemon is not healthy, or "" */
};

struct monitor {
	struct store *store;
	struct pusher *pusher;
	const char *state_dir;
	pthread_mutex_t lock;
	struct loop_status loop;
	struct loop_watch watch;
	uint64_t helper_cpu;
	struct scrapes scrapes;
};

/* Only the loop calls this, and it counts as a sign of life. */
void monitor_publish(struct monitor *monitor, const struct loop_status *loop);

uint64_t monitor_helper_memory(struct monitor *monitor);

/* Fills in the cost, which reads /proc, only if @with_cost is set. */
void monitor_read(struct monitor *monitor, bool with_cost, uint64_t now, struct overview *ret);

/* Such as "at 19 Hz", or "at 19 Hz (cpu, heap)". */
struct phrase status_describe_sampling(const struct loop_status *loop);

/*
 * Why sampling is broken so that a restart may help, to be freed; or NULL. An idle host, a dead
 * backend or a lack of CPU is no reason.
 */
char *status_sampling_trouble(const struct loop_status *loop, enum loop_state state, uint64_t now);

/* The same, for the status that the loop last published. */
char *monitor_sampling_trouble(struct monitor *monitor, uint64_t now);

/* Append the overview in Prometheus's text format, or as JSON. */
void overview_write_metrics(const struct overview *overview, struct buffer *out);
void overview_write_json(const struct overview *overview, struct buffer *out);
