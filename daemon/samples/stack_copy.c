#include "daemon/samples/stack_copy.h"

#include "bpf/unwind/code_scan_state.h"

#define WALKER static

/*
 * A return address this close before a frame's pc may be left from an earlier call in the same
 * stub. Compiled methods are entered from the interpreter, which is farther away.
 */
#define HOTSPOT_STUB_SIZE 4096

typedef struct unwind_env *walk_handle;

struct unwind_env {
	struct sample *sample;
	const struct space *space;
	struct code_scan scan;
};

static enum stop unwind_read(struct unwind_env *env, uint64_t address, uint64_t *ret)
{
	if (address % 8)
		return STOP_BAD_FRAME;
	return stack_copy_read(&env->sample->copy, address, ret, sizeof(*ret)) ? STOP_NONE :
										 STOP_COPY_SHORT;
}

static bool code_read(walk_handle env, uint64_t address, uint8_t *to)
{
	return stack_copy_read(&env->sample->copy, address, to, CODE_LINE);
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

#include "bpf/unwind/fiber.h"
#include "bpf/unwind/generated.h"

static bool spans_have_hotspot(const struct span_vector *spans)
{
	vector_foreach(span, spans)
		if (span->mapping->source && strstr(span->mapping->source->path, "/libjvm.so"))
			return true;
	return false;
}

/*
 * A copy lacks the code of callers, and HotSpot's frames hold many addresses of code that are no
 * callers. But a method that leaves the frame pointer alone still saves it, just below its return
 * address. So if no such pair lies below @fp, the frame there is the current one.
 */
static bool hotspot_frame_owns(struct unwind_env *env, uint64_t fp)
{
	const struct unwind_state *state = unwind_state_of(env);

	for (uint64_t at = state->registers[ARCH_SP]; at + 8 < fp; at += 8) {
		uint64_t saved = 0, address = 0;

		if (unwind_read(env, at, &saved) || unwind_read(env, at + 8, &address))
			return false;
		address = arch_code_address(address);
		if (saved == fp && state->pc + 1 - address >= HOTSPOT_STUB_SIZE &&
		    address_is_code(env, address))
			return false;
	}
	return true;
}

static enum stop hotspot_caller_step(struct unwind_env *env)
{
	struct origin *origin = env->space->origin;
	uint64_t fp = plausible_fp(env, unwind_state_of(env));

	if (!origin->is_hotspot)
		origin->is_hotspot = spans_have_hotspot(&env->space->spans) ||
				     spans_have_hotspot(&origin->baseline);
	if (!origin->is_hotspot || !fp || !hotspot_frame_owns(env, fp))
		return STOP_CALLER_UNCERTAIN;
	return unwind_by_frame_pointer(env, fp);
}

static enum stop generated_step(struct sample *sample, const struct space *space,
				const struct unwind_rule *rule)
{
	struct unwind_env env = { .sample = sample, .space = space };
	enum stop stop;

	sample->state.keeps_records |= space->origin->keeps_records;
	stop = unwind_generated(&env, &env, rule);
	space->origin->keeps_records = sample->state.keeps_records;
	if (stop == STOP_CALLER_UNCERTAIN && sample->state.is_in_call)
		return hotspot_caller_step(&env);
	return stop;
}

enum stop stack_copy_step(struct sample *sample, const struct space *space,
			  const struct unwind_rule *rule)
{
	struct unwind_env env;
	enum stop stop;

	if (rule->kind == RULE_FRAME_POINTER)
		return generated_step(sample, space, rule);
	/* A step by a rule does not touch the scan's memory. */
	env.sample = sample;
	env.space = space;
	stop = unwind_step(&env, &sample->state, rule);
	if (stop == STOP_BAD_FRAME)
		return fiber_end_judge(&env, &sample->state, &sample->place, &sample->record);
	return stop;
}
