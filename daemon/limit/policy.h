/*
 * Decides how to keep CPU time within an allowance in every minute. Nothing here reads a clock.
 *
 * A ledger has the time that each of the last 60 seconds took. It gives the headroom, which is what
 * can be spent at once, and the pace that can be kept up. Work that can wait gets a part of the
 * headroom. The running cost of sampling goes into debt while it exceeds the pace, and the rate is
 * lowered as the debt nears the headroom. So one costly read lowers no rate by itself. Where perf's
 * records alone take most of the allowance, a lower rate would not help, so they are shed first.
 *
 * Loads of runtimes cannot wait, and several fill a small host's minute. They are paid for with
 * DWARF and the rate. Reads and records have a headroom without them, so that stacks stay whole.
 */
#pragma once

#include "symbolize/sandbox/cpu_gate.h"

#define LEDGER_SECONDS 60

/* A zeroed one is ready. */
struct limit_policy {
	uint64_t ledger[LEDGER_SECONDS + 1]; /* the current second first */
	uint64_t without_loads[LEDGER_SECONDS + 1];
	uint64_t time; /* of the last step */
	double debt;
	double on_records; /* what they have cost, fading over a few seconds */
	uint64_t storm_until;
};

/* What has happened since the last step. */
struct limit_input {
	uint64_t now;
	uint64_t allowance; /* for a minute; or 0, if there is no limit */
	unsigned int kinds; /* of profile that are taken */
	uint64_t spent;
	uint64_t spent_once;	   /* of that, on work that a lower rate would not have saved */
	uint64_t spent_on_records; /* and on following processes */
	uint64_t spent_on_loads;   /* beside that, on loading runtimes' BPF programs */
};

struct limit_decision {
	uint64_t used;	 /* in the last minute */
	double pressure; /* from 0 for the full rate, to 1 for the lowest */
	bool sheds_records;
	int64_t credits[CPU_USES];
};

struct limit_decision limit_policy_step(struct limit_policy *policy,
					const struct limit_input *input);
