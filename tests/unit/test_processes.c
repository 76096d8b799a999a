#include "base/clock.h"
#include "daemon/host/processes/events.h"
#include "daemon/host/processes/processes.h"
#include "daemon/host/processes/reap.h"
#include "daemon/host/processes/scans.h"
#include "tests/support/unit.h"

#define PAGES 64

struct model {
	struct space *space;
	uint64_t inodes[PAGES];
};

static bool model_map(struct mappings *mappings, struct model *model, uint64_t first, uint64_t end,
		      uint64_t inode)
{
	struct map_entry entry = { first * 4096, end * 4096, 0, 1, inode, "/lib" };

	for (uint64_t page = first; page < end; page++)
		model->inodes[page] = inode;
	return space_map(mappings, &model->space, &entry, 0, inode);
}

static void model_check(const struct model *model)
{
	_cleanup_(vector_freep) struct span_vector spans = {};
	uint64_t listed[PAGES] = {}, end = 0;

	for (uint64_t page = 0; page < PAGES; page++) {
		const struct span *span = space_find(model->space, page * 4096 + 4095);

		assert_int_equal(span ? span->mapping->source->key.inode : 0, model->inodes[page]);
	}
	space_list(model->space, &spans);
	vector_foreach(span, &spans) {
		assert_true(span->start >= end);
		for (end = span->start; end < span->end; end += 4096)
			listed[end / 4096] = span->mapping->source->key.inode;
	}
	assert_memory_equal(listed, model->inodes, sizeof(listed));
}

static void baseline_set(struct mappings *mappings, struct model *model)
{
	_cleanup_(vector_freep) struct buffer text = {};
	static const char scan[] = "/bin/old (deleted)\0"
				   "2000-9000 r-xp 00000000 00:01 7  /bin/old (deleted)\n"
				   "10000-20000 r-xp 00001000 00:01 8  /lib/with space\n";

	buffer_append(&text, scan, sizeof(scan) - 1);
	space_set_baseline(mappings, model->space, &text, 0);
	for (uint64_t page = 2; page < 32; page++)
		model->inodes[page] = model->inodes[page] ?: page < 9 ? 7 : page < 16 ? 0 : 8;
}

static void all_freed_check(struct mappings *mappings)
{
	sources_sweep(mappings);
	assert_int_equal(mappings->memory, 0);
}

TEST(forked_spaces_keep_their_own_mappings)
{
	struct mappings mappings = {};
	struct model models[4] = { { space_create(&mappings, 1, false, 0), {} } };
	uint64_t seed = 5;

	baseline_set(&mappings, &models[0]);
	assert_string_equal(models[0].space->origin->executable, "/bin/old");
	for (uint64_t step = 100; step < 3000; step++) {
		struct model *model = &models[random_below(&seed, 4)];
		uint64_t first = random_below(&seed, PAGES), length = 1 + random_below(&seed, 8);

		if (model != models && (!model->space || !random_below(&seed, 10))) {
			space_unref(&mappings, model->space);
			*model = models[0];
			space_ref(model->space);
		}
		model_map(&mappings, model, first, MIN(first + length, PAGES), step);
		for (size_t i = 0; i < 4; i++)
			if (models[i].space)
				model_check(&models[i]);
	}
	for (size_t i = 0; i < 4; i++)
		space_unref(&mappings, models[i].space);
	all_freed_check(&mappings);
}

/* No process has such a pid. */
#define FREE_PID(number) (MAX_PIDS + (uint32_t)(number))

static struct processes processes_make(struct mappings *mappings, const struct selection *selection)
{
	static struct counters counters;

	return (struct processes){ .by_pid = HASHMAP_INIT(uint32_t),
				   .mappings = mappings,
				   .counters = &counters,
				   .selections = { selection } };
}

static void event_apply(struct processes *processes, struct event event)
{
	event.time = event.time ?: 1;
	processes_apply(processes, &event);
}

TEST(a_process_has_its_mappings_whenever_it_is_first_asked_for)
{
	struct mappings mappings = {};
	struct selection selection = {};
	struct processes processes = processes_make(&mappings, &selection);
	struct model models[8] = {};
	uint64_t seed = 9;

	for (uint64_t step = 1; step < 20000; step++) {
		size_t index = random_below(&seed, 8), parent = random_below(&seed, 8);
		uint64_t choice = random_below(&seed, 60), first = random_below(&seed, PAGES - 4);
		struct map_entry map = { first * 4096, (first + 4) * 4096, 0, 1, step, "/lib" };
		struct event event = { .type = EVENT_MAP, .pid = FREE_PID(index), .map = map };
		struct model *model = &models[index];

		if (choice < 3 && parent != index) {
			event.type = EVENT_FORK;
			event.parent = FREE_PID(parent);
			*model = models[parent];
		} else if (choice < 5) {
			event.type = EVENT_EXEC;
			*model = (struct model){};
		} else {
			for (uint64_t page = first; page < first + 4; page++)
				model->inodes[page] = step;
		}
		event_apply(&processes, event);
		if (random_below(&seed, 20))
			continue;
		model->space = processes_find(&processes, event.pid)->space;
		model_check(model);
	}
	processes_deinit(&processes);
	all_freed_check(&mappings);
}

TEST(only_processes_that_have_gone_unseen_are_buried)
{
	const uint32_t gone = FREE_PID(1), seen = FREE_PID(2), reused = FREE_PID(3);
	const uint32_t pids[] = { gone, seen, reused, getpid() };
	struct mappings mappings = {};
	struct selection selection = {};
	struct processes processes = processes_make(&mappings, &selection);
	struct event birth = { .type = EVENT_FORK, .parent = FREE_PID(0) };
	uint64_t before = clock_now();

	for (size_t i = 0; i < ARRAY_SIZE(pids); i++) {
		birth.pid = pids[i];
		event_apply(&processes, birth);
		event_apply(&processes, (struct event){ .type = EVENT_EXIT, .pid = pids[i] });
	}
	/* A sample from before it was found gone may still come. */
	processes_reap(&processes, before);
	processes_reap(&processes, before);
	assert_int_equal(processes.by_pid.count, 1 + ARRAY_SIZE(pids));

	processes_find(&processes, seen);
	birth.pid = reused;
	event_apply(&processes, birth);
	processes_reap(&processes, clock_now() + 1);
	for (size_t i = 0; i < ARRAY_SIZE(pids); i++)
		assert_int_equal(!processes_find(&processes, pids[i]), pids[i] == gone);
	assert_int_equal(processes.departures.count, 0);
	processes_deinit(&processes);
	all_freed_check(&mappings);
}

TEST(a_waiting_sample_does_not_meet_a_mapping_made_after_it)
{
	struct mappings mappings = {};
	struct model now = { space_create(&mappings, 1, false, 0), {} };
	struct space *earlier = space_ref(now.space);

	model_map(&mappings, &now, 16, 32, 8);
	baseline_set(&mappings, &now);
	assert_null(space_find(earlier, 20 * 4096UL));
	assert_non_null(space_find(earlier, 3 * 4096UL));
	space_unref(&mappings, earlier);
	space_unref(&mappings, now.space);
	all_freed_check(&mappings);
}

TEST(only_code_that_was_published_counts_as_replaced)
{
	struct mappings mappings = {};
	struct model model = { space_create(&mappings, 1, true, 0), {} };

	assert_false(model_map(&mappings, &model, 1, 5, 10));
	assert_false(model_map(&mappings, &model, 1, 5, 11));
	space_find(model.space, 4096)->mapping->failures = 1;
	assert_true(model_map(&mappings, &model, 1, 3, 12));
	assert_int_equal(space_find(model.space, 4096)->mapping->born, 12);
	space_unref(&mappings, model.space);
	all_freed_check(&mappings);
}

static void map_tell(struct processes *processes, uint64_t time, uint64_t page, uint64_t inode)
{
	struct map_entry map = { page * 4096, (page + 1) * 4096, 0, 1, inode, "/lib" };

	event_apply(processes,
		    (struct event){ time, .type = EVENT_MAP, .pid = FREE_PID(0), .map = map });
}

static void gap_tell(struct processes *processes, uint64_t start, uint64_t end)
{
	_cleanup_(freep) struct event *event = xcalloc(1, sizeof(*event) + sizeof(end));

	*event = (struct event){ start, .type = EVENT_GAP, .size = sizeof(end) };
	event->payload[0] = end;
	processes_apply(processes, event);
}

static uint64_t inode_at(const struct space *space, uint64_t page, uint64_t time)
{
	const struct span *span = space_find_at(space, page * 4096, time);

	return span ? span->mapping->source->key.inode : 0;
}

TEST(after_a_gap_a_sample_has_only_the_mappings_that_are_sure)
{
	static const char scan[] = "/lib\0"
				   "1000-2000 r-xp 00000000 00:01 1  /lib\n"
				   "2000-3000 r-xp 00000000 00:01 22  /lib\n"
				   "4000-5000 r-xp 00000000 00:01 4  /lib\n"
				   "5000-6000 r-xp 00000000 00:01 55  /lib\n"
				   "6000-7000 r-xp 00000000 00:01 6  /lib\n";
	/* Kept, replaced, gone, young, told in the gap but replaced, and new. */
	static const uint64_t in_gap[] = { 1, 0, 0, 0, 0, 0 }, after[] = { 1, 22, 0, 4, 55, 6 };
	_cleanup_(vector_freep) struct buffer text = {};
	struct mappings mappings = {};
	struct processes processes = processes_make(&mappings, &(struct selection){});
	const struct mapping *kept;
	struct space *waiting, *space;

	event_apply(&processes, (struct event){ .type = EVENT_EXEC, .pid = FREE_PID(0) });
	for (uint64_t page = 1; page <= 4; page++)
		map_tell(&processes, page < 4 ? SECOND : 10 * SECOND - 1, page, page);
	kept = space_find(processes_find(&processes, FREE_PID(0))->space, 4096)->mapping;
	processes.generation = 7;
	gap_tell(&processes, 10 * SECOND, 12 * SECOND);
	map_tell(&processes, 11 * SECOND, 5, 5);
	event_apply(&processes, (struct event){ 11 * SECOND, .type = EVENT_FORK, .pid = FREE_PID(1),
						.parent = FREE_PID(0) });
	waiting = space_ref(processes_find(&processes, FREE_PID(0))->space);
	assert_null(space_find(waiting, 4096));

	/* The scan that is under way outlives a second gap, and says nothing of the fork. */
	gap_tell(&processes, 13 * SECOND, 14 * SECOND);
	space = processes_find(&processes, FREE_PID(0))->space;
	assert_ptr_equal(space->origin, waiting->origin);
	assert_ptr_not_equal(processes_find(&processes, FREE_PID(1))->space->origin, space->origin);
	buffer_append(&text, scan, sizeof(scan) - 1);
	space_set_baseline(&mappings, space, &text, 15 * SECOND);
	space->origin->recheck.gap_end = processes.gap.end;

	assert_true(origin_kept_executable(space->origin));
	for (uint64_t page = 1; page <= 6; page++) {
		assert_int_equal(inode_at(waiting, page, 11 * SECOND), in_gap[page - 1]);
		assert_int_equal(inode_at(space, page, 14 * SECOND + 1), after[page - 1]);
	}
	/* What the kernel side has walked by the old rules stands only in the mapping that stayed.
	 */
	assert_ptr_equal(space_find(space, 4096)->mapping, kept);
	assert_int_equal(space_find(space, 2 * 4096UL)->mapping->born, 7);
	space_unref(&mappings, waiting);
	processes_deinit(&processes);
	all_freed_check(&mappings);
}

TEST(generated_code_outlasts_a_gap_if_a_scan_or_a_later_record_finds_it)
{
	static const char scan[] = "/lib\0"
				   "1000-2000 r-xp 00000000 00:00 0\n"
				   "4000-5000 r-xp 00000000 00:00 0\n"
				   "5000-6000 r-xp 00000000 00:00 0\n";
	/* Scanned, told again, gone, new and scanned, and new and told. */
	static const bool in_gap[] = { true, true, false, false, false };
	_cleanup_(vector_freep) struct buffer text = {};
	struct mappings mappings = {};
	struct space *old = space_create(&mappings, 1, true, 0), *space, *waiting;

	for (uint64_t page = 1; page <= 3; page++)
		space_map(&mappings, &old,
			  &(struct map_entry){ page * 4096, (page + 1) * 4096, .path = "" }, 1, 0);
	space = space_create_recheck(&mappings, old, 1, 10, 0);
	waiting = space_ref(space);
	for (uint64_t page = 2; page <= 5; page += 3)
		space_map(&mappings, &space,
			  &(struct map_entry){ page * 4096, (page + 1) * 4096, .path = "" }, 30, 0);
	buffer_append(&text, scan, sizeof(scan) - 1);
	space_set_baseline(&mappings, space, &text, 40);
	space->origin->recheck.gap_end = 20;
	for (uint64_t page = 1; page <= 5; page++)
		assert_int_equal(space_find_at(waiting, page * 4096, 15) != NULL, in_gap[page - 1]);
	space_unref(&mappings, waiting);
	space_unref(&mappings, space);
	space_unref(&mappings, old);
	all_freed_check(&mappings);
}

/* Maps @paths a page apart after an exec. Returns how many of them a gap leaves without a scan. */
static size_t permanent_count(const char *const *paths)
{
	struct mappings mappings = { .files = &(struct files){} };
	struct space *space = space_create(&mappings, 1, true, 0), *recheck, *remnant;
	size_t count = 0;

	for (uint64_t page = 1; *paths; page++, paths++) {
		struct map_entry entry = { page * 4096, (page + 1) * 4096, 0, 1, page, *paths };

		space_map(&mappings, &space, &entry, page, 0);
	}
	recheck = space_create_recheck(&mappings, space, 1, MILLISECOND, 0);
	remnant = space_create_remnant(&mappings, recheck);
	while (space_find(remnant, (count + 1) * 4096))
		count++;
	assert_int_equal(remnant->origin->baseline.count, count);
	space_unref(&mappings, remnant);
	space_unref(&mappings, recheck);
	space_unref(&mappings, space);
	all_freed_check(&mappings);
	return count;
}

TEST(only_what_cannot_be_unloaded_outlasts_a_gap_without_a_scan)
{
	static const char *const glibc[] = { "/app",	   "/ld.so",	 "[vdso]", "/libapp.so",
					     "/libc.so.6", "/plugin.so", NULL };
	static const char *const musl[] = { "/app", "/ld-musl.so", "[vdso]", "/plugin.so", NULL };
	static const char *const fixed[] = { "/app", "[vdso]", "/plugin.so", "/libc.so.6", NULL };

	assert_int_equal(permanent_count(glibc), 5);
	assert_int_equal(permanent_count(musl), 3);
	assert_int_equal(permanent_count(fixed), 2);
}

TEST(scans_after_a_gap_keep_to_a_rate)
{
	struct processes crowd = {}, alone = {};
	struct process one = {};
	unsigned int of_crowd = 0, of_one = 0;

	for (uint64_t now = HOUR; now < HOUR + 10 * SECOND; now += MILLISECOND) {
		of_crowd += scans_admit(&crowd, &(struct process){}, now);
		of_one += scans_admit(&alone, &one, now);
	}
	assert_in_range(of_crowd, 500, 516);
	assert_int_equal(of_one, 13);
}

static const struct cgroup_set *set_make(struct cgroups *cgroups, const char *path)
{
	_cleanup_(freep) struct cgroup_record *record = NEW(struct cgroup_record);
	_cleanup_(freep) char *copy = xstrdup(path);
	size_t depth = 0;

	record->key = cgroups->sets.count;
	for (char *slash; (slash = strrchr(copy, '/')); *slash = 0)
		snprintf(record->levels[depth++].name, sizeof(record->levels[0].name), "%s",
			 slash + 1);
	record->levels[depth++].inode = 1;
	cgroups_add(cgroups, 0, record,
		    offsetof(struct cgroup_record, levels) + depth * sizeof(record->levels[0]));
	return cgroups_find(cgroups, record->key);
}

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

TEST(cgroup_paths_give_units_services_and_containers)
{
	static const char *const cases[][4] = {
		{ "/system.slice/nginx.service", "nginx.service", "nginx", "" },
		{ "/system.slice/system-api.slice/api@3.service/sub", "api@3.service", "api", "" },
		{ "/user.slice/user@0.service/app.slice/term.scope", "term.scope", "program", "" },
		{ "/system.slice/docker-" ID ".scope", "docker-" ID ".scope", "program", ID },
		{ "/system.slice/containerd.service/pod:cri:" ID, "containerd.service", "program",
		  ID },
		{ "/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope",
		  "program", "" },
		{ "/system.slice/web.service/libpod-payload-" ID, "web.service", "web", ID },
		{ "", "", "program", "" },
	};
	_cleanup_(cgroups_deinit) struct cgroups cgroups = { .sets = HASHMAP_INIT(uint64_t) };

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct cgroup_set *set = set_make(&cgroups, cases[i][0]);

		assert_string_equal(set->unit ?: "", cases[i][1]);
		assert_string_equal(service_name(set, "/bin/program", "comm"), cases[i][2]);
		assert_string_equal(set->container_id, cases[i][3]);
	}
}

TEST(a_cgroup_pattern_matches_whole_names_and_what_is_below)
{
	_cleanup_(cgroups_deinit) struct cgroups cgroups = { .sets = HASHMAP_INIT(uint64_t) };
	struct cgroup_pattern pattern = { 0, 1, "/jobs//one/" };
	const struct cgroup_patterns patterns = { &pattern, 1, 1 };

	assert_true(cgroup_patterns_match(&patterns, set_make(&cgroups, "/jobs/one")));
	assert_true(cgroup_patterns_match(&patterns, set_make(&cgroups, "/jobs/one/deeper")));
	assert_false(cgroup_patterns_match(&patterns, set_make(&cgroups, "/jobs")));
	assert_false(cgroup_patterns_match(&patterns, set_make(&cgroups, "/jobs/on")));
	assert_false(cgroup_patterns_match(&patterns, set_make(&cgroups, "/jobs/one2")));
	assert_false(cgroup_patterns_match(&patterns, set_make(&cgroups, "/other/jobs/one")));
}

RUN_TESTS(T(forked_spaces_keep_their_own_mappings),
	  T(a_process_has_its_mappings_whenever_it_is_first_asked_for),
	  T(only_processes_that_have_gone_unseen_are_buried),
	  T(a_waiting_sample_does_not_meet_a_mapping_made_after_it),
	  T(only_code_that_was_published_counts_as_replaced),
	  T(after_a_gap_a_sample_has_only_the_mappings_that_are_sure),
	  T(generated_code_outlasts_a_gap_if_a_scan_or_a_later_record_finds_it),
	  T(only_what_cannot_be_unloaded_outlasts_a_gap_without_a_scan),
	  T(scans_after_a_gap_keep_to_a_rate), T(cgroup_paths_give_units_services_and_containers),
	  T(a_cgroup_pattern_matches_whole_names_and_what_is_below))
