/* Gives each program its service and labels, and keeps them until what they came from changes. */
#pragma once

#include "daemon/host/processes/processes.h"

/* Returns false while the container's name or the command line is being read. */
bool program_labels_prepare(struct processes *processes, struct origin *origin,
			    struct cgroup_set *set, const struct sample_record *record);

/* Whether nothing more is to be learnt that could change them. */
bool program_labels_are_final(const struct processes *processes, const struct origin *origin,
			      const struct cgroup_set *set);

/* Whether something that is not known yet of the program could make its service fit @globs. */
bool program_service_may_match(const struct processes *processes, const struct origin *origin,
			       const struct cgroup_set *set, union comm comm,
			       const struct string_vector *globs);

/* @set may be NULL. The result is valid until the loop does anything else. */
const struct labelling *program_labels(const struct processes *processes, struct origin *origin,
				       const struct cgroup_set *set, union comm comm,
				       bool is_kernel);

/* What rules can ask about a process. @set and @executable may be NULL. */
struct facts program_facts(const struct cgroup_set *set, const char *executable, const char *comm);
