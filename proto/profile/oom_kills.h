/* The OOM kills that a profile records. Each is one comment, which docs/oom.md describes. */
#pragma once

#include "proto/profile/labels.h"
#include "proto/profile/quantity.h"
#include "proto/profile/selector.h"

/* The values of oom_kill.cause. */
#define OOM_CAUSE_UNKNOWN "unknown"
#define OOM_CAUSE_HOST "host"
#define OOM_CAUSE_NODES "nodes"
#define OOM_CAUSE_CGROUP "cgroup"
#define OOM_CAUSE_SYSRQ "sysrq"

/* No text is NULL, and any may be any bytes. What is not known is "" or 0. */
struct oom_kill {
	uint64_t time; /* by CLOCK_REALTIME */
	uint64_t pid;
	const char *comm;
	const char *cgroup;
	uint64_t anonymous, file, shared, swap; /* bytes */
	const char *cause;
	const char *limit_cgroup;
	uint64_t limit;
	struct label_vector labels; /* of its process */
};

/* Kills in order of time. The list owns their texts and labels. */
struct oom_kills {
	VECTOR_FIELDS(struct oom_kill);
	VECTOR(struct json_t *) documents;
};

void oom_kills_deinit(struct oom_kills *kills);

bool oom_kill_is_comment(const char *comment);
bool oom_kills_exist(const struct profile *profile);

/* Records @kill in @profile. Texts are shortened and labels left out until the comment fits. */
void oom_kill_note(const struct oom_kill *kill, struct profile *profile);

/* Appends the kills of @profile, and passes over damaged ones. */
void oom_kills_list(const struct profile *profile, struct oom_kills *ret);

/*
 * Keeps at most @limit kills, and returns the number of those that are left out. The latest stay,
 * but first the largest victim of each burst, since the small ones often only died with it.
 */
size_t oom_kills_shorten(struct oom_kills *kills, size_t limit);

/* Records in @to those kills of @from that it lacks and that @selector, if not NULL, chooses. */
void oom_kills_copy(const struct profile *from, const struct selector *selector,
		    struct profile *to);

/* Drops the kills before @since, and from @until on. */
void oom_kills_keep_range(struct profile *profile, uint64_t since, uint64_t until);

/* Lines of "MILLISECONDS SERVICE", which summary_next() reads; as many as fit in @limit bytes. */
void oom_kills_summarize(const struct profile *profile, size_t limit, struct buffer *out);

static inline const char *oom_kill_service(const struct oom_kill *kill)
{
	return label_vector_find(&kill->labels, SERVICE_KEY) ?: "";
}

/* The parts of a sentence about a kill: who died, what it held, and what had run out. */
void oom_kill_describe_victim(const struct oom_kill *kill, struct buffer *out);
void oom_kill_describe_memory(const struct oom_kill *kill, struct buffer *out);
void oom_kill_describe_cause(const struct oom_kill *kill, struct buffer *out);
