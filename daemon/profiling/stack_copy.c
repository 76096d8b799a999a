#include "daemon/profiling/stack_copy.h"

#include "bpf/code_scan_state.h"

#define WALKER static

typedef struct unwind_env *walk_handle;

struct unwind_env {
	struct sample *sample;
	const struct space *space;
	struct code_scan scan;
};

static bool copy_read(const struct sample *sample, uint64_t address, void *to, size_t size)
{
	vector_foreach(chunk, &sample->chunks) {
		uint64_t offset = address - chunk->address;

		if (offset >= chunk->size || size > chunk->size - offset)
			continue;
		memcpy(to, sample->copy.items + chunk->position + offset, size);
		return true;
	}
	return false;
}

static enum stop unwind_read(struct unwind_env *env, uint64_t address, uint64_t *ret)
{
	if (address % 8)
		return STOP_BAD_FRAME;
	return copy_read(env->sample, address, ret, sizeof(*ret)) ? STOP_NONE : STOP_COPY_SHORT;
}

static bool code_read(walk_handle env, uint64_t address, uint8_t *to)
{
	return copy_read(env->sample, address, to, CODE_LINE);
}

static int address_is_code(walk_handle env, uint64_t address)
{
	return space_find(env->space, address) != NULL;
}

static struct unwind_env *unwind_env_of(walk_handle env)
{
	return env;
}

static struct unwind_state *unwind_state_of(struct unwind_env *env)
{
	return &env->sample->state;
}

static struct code_scan *code_scan_of(walk_handle env)
{
	return &env->scan;
}

#include "bpf/unwind_generated.h"

enum stop stack_copy_step(struct sample *sample, const struct space *space,
			  const struct unwind_rule *rule)
{
	struct unwind_env env;

	/* The scan sets up its own memory, and few frames need it. */
	env.sample = sample;
	env.space = space;
	return rule->kind == RULE_FRAME_POINTER ? unwind_generated(&env, &env, rule) :
						  unwind_step(&env, &sample->state, rule);
}
