/* The host build of the unwinder, over a process that is stopped under ptrace. */
#pragma once

#include <sys/types.h>

#include "bpf/unwind/code_scan_state.h"
#include "daemon/inspect/proc_maps.h"
#include "tests/support/loaded.h"

struct tracee_file {
	struct map_entry map;
	struct loaded loaded;
};

struct tracee {
	pid_t pid;
	int memory;
	struct arena *arena;
	VECTOR(struct tracee_file *) files;
	struct unwind_state state;
	struct code_scan scan;
	uint64_t page_address; /* of the one page that is cached, during one walk */
	uint64_t page[512];
};

void tracee_init(struct tracee *tracee, pid_t pid);

/* Lets a tracee that is stopped after exec run to its program's entry point. */
bool tracee_run_to_entry(const struct tracee *tracee);

/* The registers of a stopped thread. */
struct unwind_state tracee_state(pid_t tid);

/* arm64's exclusive store fails whenever it is stepped. If one is next, this does it instead. */
bool tracee_finish_exclusive(const struct tracee *tracee, pid_t tid);

uint64_t tracee_word(const struct tracee *tracee, uint64_t address);

/* Lists the pc of each caller. */
enum stop tracee_walk(struct tracee *tracee, struct unwind_state leaf, struct u64_vector *callers);

/* Writes FILE+0xOFFSET and, if there is one, the function's name. */
void tracee_describe(struct tracee *tracee, uint64_t pc, char *text, size_t size);
