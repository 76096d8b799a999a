#include "daemon/host/processes/selection.h"

#include "base/text.h"
#include "daemon/labels/facts.h"

static void criteria_deinit(struct criteria *criteria)
{
	vector_free(&criteria->comms);
	vector_free(&criteria->executables);
	vector_free(&criteria->services);
	vector_free(&criteria->units);
	vector_free(&criteria->pods);
	vector_free(&criteria->containers);
	cgroup_patterns_deinit(&criteria->cgroups);
}

void selection_deinit(struct selection *selection)
{
	vector_free(&selection->pids);
	vector_free(&selection->tids);
	criteria_deinit(&selection->wanted);
	criteria_deinit(&selection->excluded);
}

void selection_configure(const struct selection *selection, struct sampler_config *config)
{
	const struct criteria *wanted = &selection->wanted;

	config->by_process = selection->pids.count != 0;
	config->by_thread = selection->tids.count != 0;
	config->by_cgroup = wanted->cgroups.count || wanted->units.count || wanted->pods.count ||
			    wanted->containers.count;
	config->by_name =
		wanted->comms.count || wanted->executables.count || wanted->services.count;
}

bool selection_is_everything(const struct selection *selection)
{
	struct sampler_config config;

	selection_configure(selection, &config);
	return !config.by_process && !config.by_thread && !config.by_cgroup && !config.by_name;
}

bool selection_needs_service(const struct selection *selection)
{
	return selection->wanted.services.count || selection->excluded.services.count;
}

bool selection_needs_executable(const struct selection *selection)
{
	return selection->wanted.executables.count || selection->excluded.executables.count ||
	       selection_needs_service(selection);
}

bool criteria_need_container(const struct criteria *criteria)
{
	return criteria->pods.count || criteria->containers.count || criteria->services.count;
}

bool selection_needs_container(const struct selection *selection)
{
	return criteria_need_container(&selection->wanted) ||
	       criteria_need_container(&selection->excluded);
}

static bool criteria_match_cgroups(const struct criteria *criteria, const struct cgroup_set *set)
{
	return cgroup_patterns_match(&criteria->cgroups, set) ||
	       cgroup_units_match(&criteria->units, set) ||
	       cgroup_pods_match(&criteria->pods, set) ||
	       cgroup_containers_match(&criteria->containers, set);
}

enum cgroup_verdict selection_judge_cgroups(const struct selection *selection,
					    const struct cgroup_set *set)
{
	if (criteria_match_cgroups(&selection->excluded, set))
		return CGROUP_EXCLUDED;
	return criteria_match_cgroups(&selection->wanted, set) ? CGROUP_CHOSEN : CGROUP_NEUTRAL;
}

bool criteria_match_names(const struct criteria *criteria, const struct subject *subject)
{
	return fact_matches(FACT_COMM, subject->comm, &criteria->comms) ||
	       service_names_match(subject->services, &criteria->services) ||
	       fact_matches(FACT_EXE, subject->executable, &criteria->executables);
}

const char *service_name(const struct cgroup_set *set, const char *executable, const char *comm)
{
	if (set && (set->container.service || set->service))
		return set->container.service ?: set->service;
	return executable ? text_base_name(executable) : comm;
}
