/*
 * The samplers that are built for one runtime each. They use the maps of a kind's other programs,
 * whose dispatchers reach them by a tail call.
 */
#pragma once

#include <bpf/libbpf.h>

#include "base/vector.h"
#include "bpf/abi/abi.h"

struct named_map {
	char *name;
	int fd;
};

/* What the samplers of one kind of profile have in common. It owns no descriptor. */
struct sampler_base {
	VECTOR(struct named_map) maps;
	char types_path[32]; /* of a file with the kernel's types, for CO-RE */
	uint32_t slots;
	bool is_memory;
	bool is_wall;
	bool is_heap;
	bool is_probed;
	bool has_uprobe_links;
};

/* The options with which each of the objects is opened. */
struct bpf_object_open_opts sampler_base_options(const struct sampler_base *base);

/* Has the samplers that the kind of profile needs loaded with @object. */
void samplers_choose(const struct sampler_base *base, struct bpf_object *object);

/* Has the two forms of a program for uprobes loaded, as far as they are needed. */
void probe_programs_choose(const struct sampler_base *base, struct bpf_program *for_events,
			   struct bpf_program *for_links);

/* Puts the samplers of the loaded @object where the dispatchers look for those of @kind. */
int samplers_install(const struct sampler_base *base, const struct bpf_object *object,
		     enum runtime_kind kind);

/*
 * Loads and installs the samplers of @kind, and gives the bytes that their own maps take. That
 * takes tens of milliseconds, and any thread may do it. They stay as long as the maps of @base.
 */
int runtime_programs_load(const struct sampler_base *base, enum runtime_kind kind,
			  uint64_t *map_bytes);
