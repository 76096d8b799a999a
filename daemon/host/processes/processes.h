/* The table of processes. A process's address space is brought up to date when it is looked up. */
#pragma once

#include "daemon/host/processes/process.h"

void processes_deinit(struct processes *processes);

/* NULL if there is none. */
struct process *processes_find(struct processes *processes, uint32_t pid);

/* A process that is new here is older than the records. Its mappings are read when needed. */
struct process *processes_get(struct processes *processes, uint32_t pid, uint64_t time);

/* As the two above, but the address space may be out of date. */
struct process *processes_find_stale(const struct processes *processes, uint32_t pid);
struct process *processes_get_stale(struct processes *processes, uint32_t pid, uint64_t time);

/* Brings the address space of @process, which may be NULL, up to date. Returns @process. */
struct process *process_refresh(struct processes *processes, struct process *process);

/* Takes @space. No process may have that pid. */
struct process *processes_add(struct processes *processes, uint32_t pid, struct space *space);

/* Frees a process that has been taken out of the table. */
void process_free(struct processes *processes, struct process *process);

/* Gives @process an empty address space. Unless that @is_known to be right, /proc will be read. */
void process_reset_space(struct processes *processes, struct process *process, bool is_known);

/* Notes that @process is a new program from @time on, which has published no name. */
void process_note_start(struct process *process, uint64_t time);
uint64_t process_start_time(const struct process *process);

/* Notes a look for the name that it publishes. The next is due when it is twice as old. */
void process_note_look(struct process *process, uint64_t now);

/* The process that a sample is of. If its records were missed, it starts anew. */
struct process *processes_identify(struct processes *processes, const struct sample_record *record);

/* Notes that the space of @process is right at @time. Within a gap, it will be checked again. */
void processes_note_current(const struct processes *processes, struct process *process,
			    uint64_t time);

/* A sample has found code that no record told of. The mappings are read again, though not often. */
void processes_rescan(struct processes *processes, uint32_t pid, const struct origin *origin);

void processes_list_ancestors(const struct processes *processes, uint32_t pid, uint32_t *pids,
			      size_t count);

/* @verdicts is the sampler's BPF map of them. */
void processes_add_sampler(struct processes *processes, uint32_t sampler,
			   const struct selection *selection, int verdicts);

/* Forgets all that the sampler's selection has decided, so that its number can be used again. */
void processes_remove_sampler(struct processes *processes, uint32_t sampler);
