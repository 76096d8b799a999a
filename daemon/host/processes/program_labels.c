#include "daemon/host/processes/program_labels.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/host/processes/scans.h"

bool program_labels_prepare(struct processes *processes, struct origin *origin,
			    struct cgroup_set *set, const struct sample_record *record)
{
	bool has_container;

	if (record->flags & SAMPLE_KERNEL_THREAD)
		return true;
	has_container = !set || cgroups_name_container(&processes->cgroups, set, record->pid);
	return (!processes->needs_commands || scans_read_command(processes, origin, record)) &&
	       has_container;
}

bool program_labels_are_final(const struct processes *processes, const struct origin *origin,
			      const struct cgroup_set *set)
{
	return origin->executable && (!processes->needs_commands || origin->command.is_known) &&
	       !(set && cgroup_set_may_get_named(set));
}

struct facts program_facts(const struct cgroup_set *set, const char *executable, const char *comm)
{
	struct facts facts = { { [FACT_COMM] = comm, [FACT_EXE] = executable } };

	facts.values[FACT_SERVICE] = service_name(set, executable, comm);
	if (!set)
		return facts;
	facts.values[FACT_UNIT] = set->unit;
	facts.values[FACT_INSTANCE] = set->instance;
	facts.values[FACT_CGROUP] = set->path;
	facts.values[FACT_CONTAINER_ID] = set->container_id[0] ? set->container_id : NULL;
	facts.values[FACT_CONTAINER] = set->container.name;
	facts.values[FACT_IMAGE] = set->container.image;
	facts.values[FACT_NAMESPACE] = set->container.namespace;
	facts.values[FACT_POD] = set->container.pod;
	return facts;
}

/* The first rule that gives a service wins, so each can be tried alone. */
static bool command_may_give(const struct processes *processes, struct facts facts,
			     const struct string_vector *globs)
{
	for (size_t i = 0; i < processes->rules->count; i++) {
		_cleanup_(labelling_deinit) struct labelling labelling = {};
		const struct rule *rule = &processes->rules->items[i];
		struct command_matches matches = {};

		if (!rule->service || !rule->command_globs.count)
			continue;
		matches.bits[i / 64] = 1UL << i % 64;
		labelling_make(processes->rules, processes->fixed_labels, facts, &matches,
			       &labelling);
		if (fact_matches(FACT_SERVICE, labelling.service, globs))
			return true;
	}
	return false;
}

bool program_service_may_match(const struct processes *processes, const struct origin *origin,
			       const struct cgroup_set *set, union comm comm,
			       const struct string_vector *globs)
{
	if (!origin->executable &&
	    (rules_name_services(processes->rules) || !service_name(set, NULL, NULL)))
		return true;
	return !origin->command.is_known &&
	       command_may_give(processes, program_facts(set, origin->executable, comm.text),
				globs);
}

const struct labelling *program_labels(const struct processes *processes, struct origin *origin,
				       const struct cgroup_set *set, union comm comm,
				       bool is_kernel)
{
	struct label_sources sources = { set && !is_kernel ? set->version : 0, comm,
					 origin->executable != NULL, origin->command.is_known,
					 is_kernel };
	struct kept_labels *kept = origin->labels;
	struct facts facts = { { [FACT_SERVICE] = "kernel" } };

	if (kept && memcmp(&kept->sources, &sources, sizeof(sources)) == 0)
		return &kept->labelling;
	if (!kept) {
		kept = origin->labels = NEW(struct kept_labels);
		processes->mappings->memory += KEPT_LABELS_COST;
	}
	labelling_deinit(&kept->labelling);
	kept->sources = sources;
	if (is_kernel)
		facts.values[FACT_COMM] = kept->sources.comm.text;
	else
		facts = program_facts(set, origin->executable, kept->sources.comm.text);
	labelling_make(processes->rules, processes->fixed_labels, facts, &origin->command.matches,
		       &kept->labelling);
	return &kept->labelling;
}
