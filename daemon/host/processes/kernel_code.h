/*
 * The code that has come to the kernel since sampling began, BPF programs above all, as of the
 * timeline's horizon. A program may be gone, and another in its place, before kallsyms is read.
 */
#pragma once

#include "daemon/kernel/timeline.h"
#include "symbolize/name_list.h"

struct kernel_program {
	uint64_t start;
	uint64_t end;
	uint64_t serial;
	uint64_t loaded_at; /* 0 if it is older than the records */
	uint64_t gone_at;
	const char *module;
	char *name;
};

struct kernel_code {
	VECTOR(struct kernel_program) programs; /* in order of address */
	VECTOR(struct kernel_program) departed; /* the last few, in order of time */
	uint64_t serial;			/* of all other code; changes when that does */
	uint64_t text_start;			/* of the built-in code, once it is known */
	uint64_t text_end;
	struct name_list names;	  /* of built-in functions that have been sampled, by address */
	bool was_sampled_outside; /* of the built-in code and of the programs */

	/* What kallsyms has yet to be told. */
	struct u64_vector removed;
	bool needs_reload;
};

void kernel_code_deinit(struct kernel_code *code);

/* Takes an EVENT_KERNEL_CODE. *@serials is the next that is free. */
void kernel_code_apply(struct kernel_code *code, const struct event *event, uint64_t *serials);

/* Records were lost. */
void kernel_code_forget(struct kernel_code *code);

/*
 * The program that was at @address at @time, or else the one that came next, or NULL. A sample that
 * has waited for a file is older than the horizon.
 */
const struct kernel_program *kernel_code_find(const struct kernel_code *code, uint64_t address,
					      uint64_t time);

static inline const char *kernel_code_module(const struct kernel_code_change *change)
{
	return change->is_bpf ? "bpf" : "kernel";
}
