#include "daemon/profiling/stack_copy.h"

struct unwind_env {
	const struct sample *sample;
};

static enum stop unwind_read(struct unwind_env *env, uint64_t address, uint64_t *ret)
{
	if (address % 8)
		return STOP_BAD_FRAME;
	vector_foreach(chunk, &env->sample->chunks) {
		if (address < chunk->address || address - chunk->address >= (chunk->size & ~7U))
			continue;
		memcpy(ret, env->sample->copy.items + chunk->position + (address - chunk->address),
		       sizeof(*ret));
		return STOP_NONE;
	}
	return STOP_COPY_SHORT;
}

#include "bpf/unwind.h"

enum stop stack_copy_step(struct sample *sample, const struct unwind_rule *rule)
{
	return unwind_step(&(struct unwind_env){ sample }, &sample->state, rule);
}
