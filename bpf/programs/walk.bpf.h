/* Runs the unwinder in the kernel, with a read buffer for the stack and a cache of rules. */
#pragma once

#include "bpf/programs/target.bpf.h"
#include "bpf/runtimes/state.h"

#define SMALLEST_PAGE_SIZE 4096UL
#define FRAMES_PER_ROUND 64

#ifdef RUNTIME
#define HAS_RUNTIME true
SHARED_ARRAY(runtime_walks, uint8_t[RUNTIME_WALK_SIZE(RUNTIME)], 1);

INLINE struct runtime_walk *walk_of(walk_handle slot)
{
	return array_get(&runtime_walks, slot);
}
#else
#define HAS_RUNTIME false

INLINE struct runtime_walk *walk_of(walk_handle slot)
{
	(void)slot;
	return NULL;
}
#endif

struct page_source;

/* Each step of a search would wait for memory, so the whole page is prefetched. */
INLINE const union page *page_get(const struct page_source *source, uint32_t number)
{
	const union page *page;
	void *slab;

	(void)source;
	if (number < SLAB_PAGES) {
		page = array_get(&pages, number);
	} else {
		slab = array_get(&slabs, number / SLAB_PAGES);
		page = slab ? array_get(slab, number % SLAB_PAGES) : NULL;
	}
	if (!page)
		return NULL;
	PREFETCH(page, sizeof(*page));
	return page;
}

#include "bpf/unwind/lookup.h"

/*
 * Fills the stack buffer from @address. One read of 1 KiB costs little more than a read of one
 * word. The read stays inside a page, since the next one may be absent.
 */
INLINE bool stack_buffer_fill(struct scratch *scratch, uint64_t address)
{
	uint64_t start = address & ~63UL;
	uint64_t size = SMALLEST_PAGE_SIZE - start % SMALLEST_PAGE_SIZE;

	OPAQUE(size);
	if (size > STACK_BUFFER_SIZE)
		size = STACK_BUFFER_SIZE;
	scratch->stack_buffer_size = 0;
	if (bpf_probe_read_user(scratch->stack_buffer, size, (const void *)start))
		return false;
	scratch->stack_buffer_start = start;
	scratch->stack_buffer_size = size;
	return true;
}

/* Returns whether the stack buffer has the word at @address, and if so sets scratch->word. */
INLINE bool stack_buffer_take(struct scratch *scratch, uint64_t address)
{
	uint64_t offset = address - scratch->stack_buffer_start;

	if (address % 8 || offset >= scratch->stack_buffer_size)
		return false;
	OPAQUE(offset);
	scratch->word = *(uint64_t *)&scratch->stack_buffer[offset & (STACK_BUFFER_SIZE - 8)];
	return true;
}

/* Sets scratch->word, and returns an enum stop. */
GLOBAL int stack_word_fetch(uint32_t slot, uint64_t address)
{
	struct scratch *scratch = array_get(&scratches, slot);

	if (!scratch || address % 8)
		return STOP_BAD_FRAME;
	return stack_buffer_take(scratch, address) || (stack_buffer_fill(scratch, address) &&
						       stack_buffer_take(scratch, address)) ?
		       STOP_NONE :
		       STOP_UNREADABLE;
}

/* The unwinder's environment is the scratch area. */
struct unwind_env;

/* It is a call, since the time that a program takes to load follows its size. */
INLINE enum stop unwind_read(struct unwind_env *env, uint64_t address, uint64_t *ret)
{
	struct scratch *scratch = (struct scratch *)env;
	enum stop stop = stack_word_fetch(scratch->slot, address);

	if (!stop)
		*ret = scratch->word;
	return stop;
}

/* The usual frame's read makes no call if the buffer has the word. */
#define unwind_read_usual(env, address, ret)                             \
	(stack_buffer_take((struct scratch *)(env), address) ?           \
		 (*(ret) = ((struct scratch *)(env))->word, STOP_NONE) : \
		 unwind_read(env, address, ret))

INLINE struct unwind_env *unwind_env_of(walk_handle slot)
{
	return array_get(&scratches, slot);
}

INLINE struct unwind_state *unwind_state_of(struct unwind_env *env)
{
	return &((struct scratch *)env)->walk.state;
}

INLINE struct code_scan *code_scan_of(walk_handle slot)
{
	struct scratch *scratch = array_get(&scratches, slot);

	return scratch ? &scratch->scan : NULL;
}

INLINE bool code_read(walk_handle slot, uint64_t address, uint8_t *to)
{
	(void)slot;
	return target_read(to, CODE_LINE, address);
}

/* Whether @address is in an executable mapping that the daemon has published. */
GLOBAL int address_is_code(walk_handle slot, uint64_t address)
{
	const struct scratch *scratch = array_get(&scratches, slot);

	return scratch && !(address >> 63) && region_lookup(NULL, scratch->regions, address);
}

#include "bpf/unwind/crossing.h"

/* Sets scratch->region. Returns false if the daemon has not published one for @pc. */
GLOBAL int region_fetch(uint32_t slot, uint64_t pc)
{
	struct scratch *scratch = array_get(&scratches, slot);
	const struct page_region *region =
		scratch ? region_lookup(NULL, scratch->regions, pc) : NULL;

	if (!region)
		return false;
	scratch->region = *region;
	return true;
}

/* Puts the rule at @offset of scratch->region in scratch->rule. Returns false if it has none. */
GLOBAL int rule_fetch(uint32_t slot, uint64_t offset)
{
	struct scratch *scratch = array_get(&scratches, slot);
	const struct page_region *region;
	const struct unwind_rule *rule;

	if (!scratch)
		return false;
	region = &scratch->region;
	if (region->kind == REGION_JIT) {
		scratch->rule = region_jit_rule(region);
	} else if (region->kind == REGION_STOP) {
		scratch->rule = RULE_STOPPING(region->detail);
	} else {
		scratch->misses++;
		rule = array_get(&rules, table_lookup(NULL, region->root, offset));
		if (!rule)
			return false;
		scratch->rule = *rule;
	}
	return true;
}

INLINE const struct unwind_rule *rule_find(struct scratch *scratch, uint64_t pc)
{
	const struct page_region *region = &scratch->region;
	uint64_t table, offset, index, depth = scratch->depth;
	struct cached_rule *ways;

	if (pc - region->start >= region->end - region->start && !region_fetch(scratch->slot, pc))
		return NULL;
	table = region->table;
	offset = pc - region->bias;
	/* After one multiplication, callers at even distances would often share a set. */
	index = key_mix(0, offset + table) * GOLDEN >> 48;
	OPAQUE(index);
	OPAQUE(depth);
	scratch->recent_sets[depth % RECENT_SETS] = index;
	ways = scratch->cache[index % RULE_CACHE_SETS].ways;
	if (ways[0].offset == offset && ways[0].table == table)
		return &ways[0].rule;
	if (ways[1].offset == offset && ways[1].table == table)
		return &ways[1].rule;
	if (!rule_fetch(scratch->slot, offset))
		return NULL;

	/* A leaf's address seldom comes again, so it must not push out a caller's. */
	if (scratch->depth == scratch->sample.kernel_depth || region->kind != REGION_TABLE)
		return &scratch->rule;
	ways[1] = ways[0];
	ways[0].table = region->table;
	ways[0].offset = offset;
	ways[0].rule = scratch->rule;
	return &ways[0].rule;
}

INLINE void frame_record(struct scratch *scratch, uint64_t pc)
{
	uint64_t depth = scratch->depth, user_depth = depth - scratch->sample.kernel_depth;

	OPAQUE(user_depth);
	scratch->stack_pointers.halves[user_depth % MAX_USER_FRAMES] =
		scratch->walk.state.registers[ARCH_SP];
	OPAQUE(depth);
	if (depth < MAX_KERNEL_FRAMES + MAX_USER_FRAMES) {
		scratch->frames[depth] = pc;
		scratch->depth = depth + 1;
	}
}

/*
 * The slow path is a function of its own, so that the usual frame touches few cache lines of code.
 */
GLOBAL int walk_frame_slow(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);

	if (!scratch)
		return STOP_BUSY;
	return unwind_step_any((struct unwind_env *)scratch, &scratch->walk.state, &scratch->rule);
}

INLINE void shared_frame_sync(struct shared_frame *frame, struct shared_frame_user *user,
			      uint64_t key)
{
	if (user->key == key &&
	    (!frame->return_address || user->frame.return_slot == FRAME_SIZES_VARY))
		*frame = user->frame;
	else if (frame->return_address)
		*user = (struct shared_frame_user){ .key = key, .frame = *frame };
}

/* Copies what is known of generated code between the walk and the caches of that. */
GLOBAL int frame_record_users_sync(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	uint64_t key, index;

	if (!scratch)
		return 0;
	key = key_mix(key_mix(scratch->sample.pid, scratch->sample.identity.start_time),
		      scratch->sample.identity.exec_id);
	index = key;
	OPAQUE(index);
	if (variables.frame_record_users[index % FRAME_RECORD_USERS] == key)
		scratch->walk.state.keeps_records = true;
	else if (scratch->walk.state.keeps_records)
		variables.frame_record_users[index % FRAME_RECORD_USERS] = key;
	if (!ARCH_HAS_LINK_REGISTER)
		shared_frame_sync(&scratch->walk.state.shared_frame,
				  &variables.shared_frame_users[index % FRAME_RECORD_USERS], key);
	return 0;
}

GLOBAL int walk_generated_frame(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	enum stop stop;

	if (!scratch)
		return STOP_BUSY;
	frame_record_users_sync(slot);
	stop = unwind_generated(slot, (struct unwind_env *)scratch, &scratch->rule);
	frame_record_users_sync(slot);
	return stop;
}

/*
 * The step from a frame in code that the runtime's walker takes over. Until that has run, the walk
 * stops here. Returns an enum stop, or STOP_COUNT if the frame is not in a run after all.
 */
GLOBAL int walk_cross_run(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct runtime_walk *walk = walk_of(slot);
	uint64_t index;

	if (!scratch || !walk)
		return STOP_BUSY;
	scratch->is_at_run = true;
	if (!scratch->has_runs)
		return STOP_NEED_TABLE;
	if (scratch->walk.state.registers[ARCH_SP] < walk->end.first_frame)
		return STOP_COUNT;
	frame_record(scratch, scratch->walk.state.pc);
	index = walk->runs_crossed++;
	if (index >= walk->runs)
		return STOP_INTERPRETER;
	OPAQUE(index);
	if (walk->run_anchors[index % MAX_RUNS] & ANCHOR_HAS_EXIT) {
		uint64_t next = walk->runs_crossed++;

		OPAQUE(next);
		return unwind_across_exit(slot, walk->run_anchors[index % MAX_RUNS],
					  walk->run_anchors[next % MAX_RUNS]);
	}
	return unwind_across_run(slot, walk->run_anchors[index % MAX_RUNS],
				 scratch->takes_generated);
}

INLINE bool frame_is_taken(struct scratch *scratch)
{
	const struct page_region *region = &scratch->region;
	uint64_t pc = scratch->walk.state.pc;

	if (pc - scratch->taken_start < scratch->taken_size)
		return true;
	return scratch->takes_generated &&
	       (pc - region->start < region->end - region->start ||
		region_fetch(scratch->slot, pc)) &&
	       region->kind == REGION_JIT;
}

/* Records the current frame and steps to its caller. Returns an enum stop. */
GLOBAL int walk_frame(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	const struct unwind_rule *rule;

	if (!scratch)
		return STOP_BUSY;
	if (HAS_RUNTIME && frame_is_taken(scratch)) {
		int stop = walk_cross_run(slot);

		if (stop != STOP_COUNT)
			return stop;
	}
	rule = rule_find(scratch, scratch->walk.state.pc);
	if (!rule || rule_is_unread(rule))
		return STOP_NEED_TABLE;
	frame_record(scratch, scratch->walk.state.pc);
	if (unwind_is_plain(&scratch->walk.state, rule))
		return unwind_step_plain((struct unwind_env *)scratch, &scratch->walk.state, rule);
	scratch->rule = *rule;
	return rule->kind == RULE_FRAME_POINTER ? walk_generated_frame(slot) :
						  walk_frame_slow(slot);
}

/* Two nested loops of 64 verify as 128 calls, where one loop would be 4,096. */
GLOBAL int walk_round(uint32_t slot)
{
	int stop = STOP_NONE;

	for (uint32_t i = 0; i < FRAMES_PER_ROUND && !stop; i++)
		stop = walk_frame(slot);
	return stop;
}

/*
 * The rule cache falls out of the CPU's caches between samples. This prefetches the sets that the
 * last stack used, which hold most of this stack's rules too.
 */
GLOBAL int rule_cache_prefetch(uint32_t slot)
{
	const struct scratch *scratch = array_get(&scratches, slot);

	for (uint32_t i = 0; scratch && i < RECENT_SETS; i++) {
		uint64_t index = scratch->recent_sets[i];

		OPAQUE(index);
		PREFETCH(&scratch->cache[index % RULE_CACHE_SETS], 1);
	}
	return 0;
}

GLOBAL int walk_stack(uint32_t slot)
{
	int stop = STOP_NONE;

	for (uint32_t i = 0; i < MAX_USER_FRAMES / FRAMES_PER_ROUND && !stop; i++)
		stop = walk_round(slot);
	return stop ? stop : STOP_TOO_DEEP;
}

/* Replaces a saved register's address with its value, which a stack copy would not reach. */
GLOBAL int walk_load_register(uint32_t slot, uint64_t number)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct unwind_state *state;
	uint64_t value = 0;

	if (!scratch)
		return 0;
	state = &scratch->walk.state;
	OPAQUE(number);
	number &= ARCH_REGISTERS - 1;
	if (unwind_register((struct unwind_env *)scratch, state, number, &value))
		state->known &= ~REGISTER_BIT(number);
	state->registers[number] = value;
	state->saved &= ~REGISTER_BIT(number);
	return 0;
}

GLOBAL int walk_load_registers(uint32_t slot)
{
	const struct scratch *scratch = array_get(&scratches, slot);

	for (uint32_t number = 0; scratch && number < ARCH_REGISTERS; number++)
		if (scratch->walk.state.saved >> number & 1)
			walk_load_register(slot, number);
	return 0;
}
