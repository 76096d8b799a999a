#include "daemon/kinds/runtime_loader.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/common/log.h"
#include "daemon/kernel/verifier_log.h"
#include "symbolize/runtimes/runtime_facts.h"
#include "symbolize/sandbox/cpu_gate.h"

#define FIRST_PAUSE SECOND
#define LONGEST_PAUSE (10 * MINUTE)

struct load {
	struct job job;
	struct runtime_loader *loader;
	enum runtime_kind kind;
	uint64_t map_bytes;
	char *failure; /* or NULL */
};

/* A load cannot pause, and comes once. Waiting for the CPU limit would hide a language for minutes.
 */
static void load_run(struct job *job)
{
	struct load *load = (struct load *)job;
	const struct refusal *refusal;
	struct ungated_work work;
	int err;

	ungated_work_begin(&work);
	err = runtime_programs_load(&sampler_maps(load->loader->sampler)->base, load->kind,
				    &load->map_bytes);
	ungated_work_end(&work);
	refusal = verifier_log_refusal();
	if (err)
		load->failure = xstrdup(refusal ? refusal->reason : error_text(err));
}

static void load_finish(struct job *job)
{
	_cleanup_(freep) struct load *load = (struct load *)job;
	_cleanup_(freep) char *failure = load->failure;
	struct runtime_loader *loader = load->loader;
	struct backoff *backoff = &loader->backoffs[load->kind];

	if (!failure) {
		loader->counters->runtime_loads++;
		loader->loaded |= 1U << load->kind;
		sampler_note_runtime(loader->sampler, load->map_bytes);
		if (backoff->failures)
			log_line("the BPF program for %s is loaded now", runtime_title(load->kind));
		return;
	}
	if (!backoff->failures)
		log_line("cannot load the BPF program for %s (%s); its stacks have native frames "
			 "only, and lsprofd will try again",
			 runtime_title(load->kind), failure);
	backoff_fail(backoff, clock_now(), FIRST_PAUSE, LONGEST_PAUSE);
}

void runtime_loader_deinit(struct runtime_loader *loader)
{
	worker_destroy(TAKE_PTR(loader->worker));
}

/* NULL if none is due. */
static struct load *load_create(struct runtime_loader *loader, uint32_t wanted, uint64_t now)
{
	for (uint32_t kind = RUNTIME_NONE + 1; kind < RUNTIME_KINDS; kind++) {
		struct load *load;

		if (!((wanted & ~loader->loaded) >> kind & 1) ||
		    !backoff_allows(&loader->backoffs[kind], now))
			continue;
		load = NEW(struct load);
		*load = (struct load){ .job = { .run = load_run, .finish = load_finish },
				       .loader = loader,
				       .kind = kind };
		return load;
	}
	return NULL;
}

bool runtime_loader_advance(struct runtime_loader *loader, uint32_t wanted, uint64_t now)
{
	struct load *load;

	if (loader->worker && !worker_finish(loader->worker))
		return true;
	runtime_loader_deinit(loader);
	load = loader->is_paused ? NULL : load_create(loader, wanted, now);
	if (!load)
		return false;
	if (worker_create("lsprofd-bpf", 1, loader->notify_fd, &loader->worker)) {
		load->failure = xstrdup("no thread can be started");
		load_finish(&load->job);
		return false;
	}
	worker_submit(loader->worker, &load->job);
	return true;
}

void runtime_loader_catch_up(struct runtime_loader *loader, uint32_t wanted)
{
	uint64_t now = clock_now();

	do
		runtime_loader_deinit(loader);
	while (runtime_loader_advance(loader, wanted, now));
}
