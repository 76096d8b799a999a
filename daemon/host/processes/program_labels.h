/* Gives each program its service and labels, and keeps them until what they came from changes. */
#pragma once

#include "daemon/host/processes/processes.h"

/* What the labels of a sample come from. */
struct program {
	struct origin *origin;
	const struct cgroup_set *set; /* or NULL */
	union comm comm;
	struct published_name *published; /* or NULL */
	bool is_kernel;
};

/* Returns false while the container's name or the command line is being read. */
bool program_labels_prepare(struct processes *processes, struct origin *origin,
			    struct cgroup_set *set, const struct sample_record *record);

/* Whether the rules and the base service have all that they depend on. */
bool program_labels_are_final(const struct processes *processes, const struct origin *origin,
			      const struct cgroup_set *set);

/*
 * Learns the program's name from its exec, and from @start, which a sample has brought and which is
 * emptied. Returns whether the name is final, or is not needed.
 */
bool program_name_learn(struct origin *origin, const struct cgroup_set *set, struct buffer *start);

/* Whether something that is not known yet of the program could make its service fit @globs. */
bool program_service_may_match(const struct processes *processes, const struct program *program,
			       const struct string_vector *globs);

/* The result of each is valid until the loop does anything else. */
const struct labelling *program_labels(const struct processes *processes,
				       const struct program *program);
const struct service_names *program_services(const struct processes *processes,
					     const struct program *program);

/* What rules can ask about a process, and its names. Each argument may be NULL. */
struct service_sources program_sources(const struct cgroup_set *set, const char *executable,
				       const char *comm, const char *name, const char *published);
