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

static bool names_service(const struct cgroup_set *set)
{
	return service_name(set, NULL, NULL);
}

bool program_name_learn(struct origin *origin, const struct cgroup_set *set, struct buffer *start)
{
	if (names_service(set))
		return true;
	if (!origin->executable)
		return false;
	if (!origin->name.version)
		origin_set_name(origin,
				program_name_from_comm(origin->executable, origin->name.comm.text));
	if (start && start->count && !origin->name.known.is_final) {
		struct program_name name = program_name_from_start(
			origin->executable, cursor_over(start->items, start->count));

		if (name.text || name.is_final)
			origin_set_name(origin, name);
		else
			program_name_deinit(&name);
	}
	if (start)
		vector_free(start);
	return origin->name.known.is_final;
}

static struct facts facts_list(const struct cgroup_set *set, const char *executable,
			       const char *comm)
{
	struct facts facts = { .values = { [FACT_COMM] = comm, [FACT_EXE] = executable } };

	facts.values[FACT_BASE_SERVICE] = service_name(set, executable, comm);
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
	facts.values[FACT_CONTAINER_UID] = set->container.owner;
	return facts;
}

struct service_sources program_sources(const struct cgroup_set *set, const char *executable,
				       const char *comm, const char *name, const char *published)
{
	struct service_sources sources = { .facts = facts_list(set, executable, comm),
					   .chosen = names_service(set) ? NULL : name,
					   .published = published };

	/* A user chooses this name, so it must not hide the unit or executable from an exclusion.
	 */
	if (set && set->container.owner) {
		sources.chosen = set->container.service;
		sources.facts.values[FACT_BASE_SERVICE] =
			set->service ?: service_name(NULL, executable, comm);
	}
	return sources;
}

/* The result points to @comm. */
static struct service_sources sources_of(const struct program *program, const char *comm)
{
	const struct origin *origin = program->origin;

	if (program->is_kernel)
		return (struct service_sources){
			.facts.values = { [FACT_BASE_SERVICE] = "kernel", [FACT_COMM] = comm }
		};
	return program_sources(program->set, origin->executable, comm, origin->name.known.text,
			       program->published ? program->published->text : NULL);
}

/* The first rule that gives a service wins, so each can be tried alone. */
static bool command_may_give(const struct processes *processes, const struct program *program,
			     const struct string_vector *globs)
{
	for (size_t i = 0; i < processes->rules->count; i++) {
		_cleanup_(service_names_deinit) struct service_names names = {};
		const struct rule *rule = &processes->rules->items[i];
		struct command_matches matches = {};
		struct service_sources sources;

		if (!rule->service || !rule->command_globs.count)
			continue;
		matches.bits[i / 64] = 1UL << i % 64;
		sources = sources_of(program, program->comm.text);
		service_names_make(processes->rules, processes->fixed_labels, &sources, &matches,
				   &names);
		if (service_names_match(&names, globs))
			return true;
	}
	return false;
}

bool program_service_may_match(const struct processes *processes, const struct program *program,
			       const struct string_vector *globs)
{
	struct origin *origin = program->origin;

	if (!program_name_learn(origin, program->set, NULL) ||
	    (origin->name.known.is_lost && !names_service(program->set)) ||
	    (!origin->executable &&
	     (rules_name_services(processes->rules) || program->set->container.owner)))
		return true;
	return !origin->command.is_known && command_may_give(processes, program, globs);
}

/* A server's workers share their origin, and each has its own copy of the published name. */
static bool sources_equal(const struct label_sources *kept, struct label_sources sources)
{
	if (kept->published && sources.published &&
	    text_equal(kept->published->text, sources.published->text))
		sources.published = kept->published;
	return memcmp(kept, &sources, sizeof(sources)) == 0;
}

static struct kept_labels *labels_keep(const struct processes *processes,
				       const struct program *program)
{
	struct origin *origin = program->origin;
	struct kept_labels *kept = origin->labels;
	struct service_sources service;
	struct label_sources sources;

	program_name_learn(origin, program->set, NULL);
	sources = (struct label_sources){
		.cgroups = program->set && !program->is_kernel ? program->set->version : 0,
		.comm = program->comm,
		.has_executable = origin->executable != NULL,
		.has_command = origin->command.is_known,
		.is_kernel = program->is_kernel,
		.name_version = origin->name.version,
		.published = program->published,
	};
	if (kept && sources_equal(&kept->sources, sources))
		return kept;
	if (!kept) {
		kept = origin->labels = NEW(struct kept_labels);
		processes->mappings->memory += KEPT_LABELS_COST;
	}
	labelling_deinit(&kept->labelling);
	service_names_deinit(&kept->services);
	published_name_set(&kept->sources.published, program->published);
	kept->sources = sources;
	service = sources_of(program, kept->sources.comm.text);
	labelling_make(processes->rules, processes->fixed_labels, service_facts(&service),
		       &origin->command.matches, &kept->labelling);
	return kept;
}

const struct labelling *program_labels(const struct processes *processes,
				       const struct program *program)
{
	return &labels_keep(processes, program)->labelling;
}

const struct service_names *program_services(const struct processes *processes,
					     const struct program *program)
{
	struct kept_labels *kept = labels_keep(processes, program);

	if (!kept->services.count) {
		struct service_sources sources = sources_of(program, program->comm.text);

		service_names_make(processes->rules, processes->fixed_labels, &sources,
				   &program->origin->command.matches, &kept->services);
	}
	return &kept->services;
}
