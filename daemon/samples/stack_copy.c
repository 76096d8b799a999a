#include "daemon/samples/stack_copy.h"

#include "bpf/unwind/code_scan_state.h"

#define WALKER static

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

#include "bpf/unwind/crossing.h"
#include "bpf/unwind/fiber.h"

static enum stop generated_step(struct sample *sample, const struct space *space,
				const struct unwind_rule *rule)
{
	struct unwind_env env = { .sample = sample, .space = space };
	enum stop stop;

	sample->state.keeps_records |= space->origin->keeps_records;
	stop = unwind_generated(&env, &env, rule);
	space->origin->keeps_records = sample->state.keeps_records;
	return stop;
}

enum stop stack_copy_cross(struct sample *sample, const struct space *space,
			   const struct interpreted_frame *last, bool in_builtins)
{
	struct unwind_env env = { .sample = sample, .space = space };

	if (last->anchor & ANCHOR_HAS_EXIT)
		return unwind_across_exit(&env, last->anchor, last->position);
	return unwind_across_run(&env, last->anchor, in_builtins);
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

void stack_copy_load_registers(const struct sample *sample, struct unwind_state *state)
{
	for (uint32_t number = 0; number < ARCH_REGISTERS; number++)
		if (state->saved & REGISTER_BIT(number) &&
		    !stack_copy_read(&sample->copy, state->registers[number],
				     &state->registers[number], sizeof(uint64_t)))
			state->known &= ~REGISTER_BIT(number);
	state->saved = 0;
}
