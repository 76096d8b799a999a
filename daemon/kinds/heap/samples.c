#include "daemon/kinds/heap/samples.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/text.h"
#include "proto/profile/kinds.h"
#include "proto/profile/rewrite.h"

/* The signals by which users and service managers end a program do not count as kills. */
uint32_t killer_of(uint32_t status)
{
	int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;

	return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGPIPE ?
		       0 :
		       signal;
}

/* Of the programs that have had one pid, the latest comes last. */
static int owner_compare(const void *a, const void *b)
{
	const struct heap_owner *first = a, *second = b;

	return COMPARE(first->pid, second->pid) ?: COMPARE(first->started, second->started);
}

static const struct heap_owner *owner_find(const struct heap_owners *owners, int64_t pid)
{
	size_t after = vector_upper_bound(owners, pid, pid);

	return after && owners->items[after - 1].pid == pid ? &owners->items[after - 1] : NULL;
}

static bool is_in_new(const struct profile *profile, uint32_t location)
{
	struct profile_lines lines = profile_location_lines(profile, location);

	return text_after(
		profile_string(
			profile,
			profile_function(profile, lines.items[lines.count - 1].function)->name),
		"operator new");
}

static uint32_t signal_name_add(struct profile *profile, int signal)
{
	const char *name = sigabbrev_np(signal);
	char text[24];

	if (name)
		snprintf(text, sizeof(text), "SIG%s", name);
	else
		snprintf(text, sizeof(text), "signal %d", signal);
	return profile_add_string(profile, text);
}

static void sample_finish(struct profile *profile, const struct profile_sample *sample,
			  struct sample_change *change, void *context)
{
	const struct heap_owner *owner =
		owner_find(context, profile_label_number(profile, sample, "pid"));
	struct profile_label resident = { .key = profile_add_string(profile, RESIDENT_KEY) };
	struct profile_label killed = { .key = profile_add_string(profile, KILLED_KEY) };

	while (change->stack.count > 1 && is_in_new(profile, change->stack.items[0]))
		vector_remove(&change->stack, 0, 1);
	/* A program may have set these keys among its own labels. */
	for (size_t i = sample->label_count; i--;)
		if (sample->labels[i].key == resident.key || sample->labels[i].key == killed.key)
			vector_remove(&change->labels, i, 1);
	if (owner && owner->resident) {
		resident.number = (int64_t)owner->resident;
		vector_push(&change->labels, resident);
	}
	if (owner && owner->signal) {
		killed.text = signal_name_add(profile, (int)owner->signal);
		vector_push(&change->labels, killed);
	}
}

void heap_samples_finish(struct profile *profile, struct heap_owners *owners)
{
	vector_sort(owners, owner_compare);
	profile_rewrite(profile, sample_finish, owners);
}
