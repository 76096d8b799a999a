/* Which tasks the user asked for. Choices add up, and an exclusion wins. */
#pragma once

#include "daemon/host/processes/cgroup_match.h"
#include "daemon/labels/service_names.h"

struct criteria {
	struct string_vector comms;
	struct string_vector executables;
	struct string_vector services;
	struct string_vector units;
	struct string_vector pods;
	struct string_vector containers;
	struct cgroup_patterns cgroups;
};

struct selection {
	struct u32_vector pids;
	struct u32_vector tids;
	struct criteria wanted;
	struct criteria excluded;
};

/* What is known of a process. Each may be NULL. */
struct subject {
	const char *comm;
	const char *executable;
	const struct service_names *services;
};

void selection_deinit(struct selection *selection);

/* Sets the by_ flags. With none of them, everything is chosen. */
void selection_configure(const struct selection *selection, struct sampler_config *config);

bool selection_is_everything(const struct selection *selection);

/* Whether a judgement takes the executable's path, and the service. */
bool selection_needs_service(const struct selection *selection);
bool selection_needs_executable(const struct selection *selection);

/* Whether a judgement takes the names of the process's container. */
bool selection_needs_container(const struct selection *selection);
bool criteria_need_container(const struct criteria *criteria);

/* Goes by the container's names as far as they are known. */
enum cgroup_verdict selection_judge_cgroups(const struct selection *selection,
					    const struct cgroup_set *set);

bool criteria_match_names(const struct criteria *criteria, const struct subject *subject);

/* A process's base service: its container, unit or executable. Each argument may be NULL. */
const char *service_name(const struct cgroup_set *set, const char *executable, const char *comm);
