/* A process's entry in the kernel side's map. */
#pragma once

#include "daemon/host/processes/process.h"

/* Has the process published at the next processes_publish(). */
void process_queue(struct processes *processes, struct process *process);

void process_unpublish(struct processes *processes, struct process *process);

/* Unpublishes it if it is idle, or if what failed in its mappings is due for another try. */
void process_expire_publication(struct processes *processes, struct process *process, uint64_t now);

/* Unpublishes each process that leads to an evicted table. */
void processes_unpublish_evicted(struct processes *processes);

/* Has one sampler's programs drop samples like @record. */
void process_ignore(struct processes *processes, struct process *process, uint32_t sampler,
		    const struct sample_record *record, enum ignored why);

/* Lets the samples of a process that is not chosen through again, within a second of @time. */
void process_ignore_until(struct processes *processes, struct process *process, uint64_t time);
void process_stop_ignoring(struct processes *processes, struct process *process, uint32_t sampler);

/* Whether the kernel side has a region for any address in the range. */
bool process_has_published(const struct processes *processes, const struct process *process,
			   uint64_t start, uint64_t end);

/* Makes one if needed. Returns NULL if the map is full, or if no sample has identified @process. */
struct publication *publication_of(struct processes *processes, struct process *process);

/* Writes the process's entry to the map. On failure, the process is unpublished. */
void publication_store(struct processes *processes, struct process *process);

/* Gives back the pages and files of a publication that the map no longer leads to. */
void publication_release(struct processes *processes, struct publication *publication);

/* Has the periodic work look at a process that has exited, or has got a deadline. */
void process_watch(struct processes *processes, struct process *process);

/* Whether so many processes are published that the idle ones have to make room. */
bool publications_are_crowded(const struct processes *processes);
