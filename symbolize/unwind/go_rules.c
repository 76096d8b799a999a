#include "symbolize/unwind/go_rules.h"

#include "base/macros.h"
#include "base/text.h"
#include "symbolize/unwind/frame_state.h"
#include "symbolize/unwind/gaps.h"

/* The offsets that m.curg and g.sched.bp may have; the runtime's own code shows which. */
#define CURG_LOWEST 128
#define CURG_HIGHEST 512
#define SAVED_FP_HIGHEST 104

/* r12, where vfork keeps its return address on x86-64, since the child overwrites the stack. */
#define VFORK_RETURN_REGISTER 12

#define MAX_DECODED 1000000

/* Whether an assembly function is still on the stack that it was called on. */
enum phase {
	PHASE_OWN_STACK,
	PHASE_OTHER_STACK,
	PHASE_CALLED, /* on the other stack, and at or past its call */
	PHASE_CLONING,
	PHASE_NEW_THREAD,
};

/* The highest offsets that a function touches. */
struct offsets {
	int64_t curg;
	int64_t saved_fp;
	int64_t stack_slot;
};

struct converter {
	struct code_map *map;
	const struct elf_file *file;
	const struct go_table *table;
	struct code_layer layer;
	struct go_function function;
	struct offsets offsets;
	int64_t curg;
	enum phase phase;
	size_t decoded;
};

static bool is_named(const struct converter *converter, const char *name)
{
	return text_equal(converter->function.name, name);
}

static bool decode(struct converter *converter, uint64_t address, struct instruction *ret)
{
	return ++converter->decoded < MAX_DECODED && instruction_at(converter->file, address, ret);
}

static struct offsets offsets_find(struct converter *converter)
{
	struct offsets offsets = {};
	struct instruction instruction;

	for (uint64_t at = converter->function.start;
	     at < converter->function.end && decode(converter, at, &instruction);
	     at += instruction.length) {
		int64_t offset = instruction.memory.offset;

		if (instruction.memory.base == BASE_SP && instruction.stores && offset < 128 &&
		    converter->phase == PHASE_OTHER_STACK)
			offsets.stack_slot = MAX(offsets.stack_slot, offset);
		if (instruction.memory.base == BASE_OTHER && offset >= CURG_LOWEST &&
		    offset < CURG_HIGHEST)
			offsets.curg = MAX(offsets.curg, offset);
		if (instruction.memory.base == BASE_OTHER && instruction.stores &&
		    offset <= SAVED_FP_HIGHEST)
			offsets.saved_fp = MAX(offsets.saved_fp, offset);
		/* Only the stores between leaving the stack and the call count as its slots. */
		if (instruction.sp.base == BASE_OTHER && converter->phase == PHASE_OWN_STACK)
			converter->phase = PHASE_OTHER_STACK;
		if (instruction_calls(&instruction) && offsets.stack_slot)
			converter->phase = PHASE_CALLED;
	}
	converter->phase = PHASE_OWN_STACK;
	return offsets;
}

/* Go saves no register for its caller but the frame pointer. */
static struct unwind_rule frame_rule(const struct converter *converter, int64_t size)
{
	struct unwind_rule rule = { .kind = RULE_CFA,
				    .base = ARCH_SP,
				    .offset = (int32_t)(size + ENTRY_CFA_OFFSET),
				    .return_address = ENTRY_RETURN_ADDRESS,
				    .aux = PLACE_LOST };

	if (!ARCH_HAS_LINK_REGISTER && size == -8 &&
	    is_named(converter, "syscall.rawVforkSyscall")) {
		rule.return_address = PLACE(PLACE_REGISTER, VFORK_RETURN_REGISTER);
		return rule;
	}
	if (size < 0 || size > INT32_MAX / 2)
		return RULE_STOPPING(STOP_UNSUPPORTED);
	if (size && ARCH_HAS_LINK_REGISTER) {
		rule.return_address = PLACE(PLACE_SP, 0);
		rule.fp = PLACE(PLACE_SP, -1);
	} else if (size) {
		rule.fp = PLACE(PLACE_CFA, -2);
	}
	if (is_named(converter, "runtime.asyncPreempt"))
		rule.flags = RULE_INJECTED;
	return rule;
}

/* The rule while the stack pointer is on another stack than the function's own frame. */
static struct unwind_rule other_stack_rule(const struct converter *converter, int64_t size)
{
	struct unwind_rule rule = frame_rule(converter, size);
	const struct offsets *offsets = &converter->offsets;

	if (ARCH_HAS_LINK_REGISTER) {
		rule.return_address = place_at(PLACE_CFA, -size);
		rule.fp = place_at(PLACE_CFA, -size - 8);
	}
	if (is_named(converter, "runtime.mcall"))
		return RULE_STOPPING(STOP_WHOLE);
	if (is_named(converter, "runtime.morestack") && converter->curg)
		return (struct unwind_rule){ .kind = RULE_GO_GROW,
					     .addend = (int16_t)converter->curg,
					     .index = offsets->saved_fp / 8 - 1 };
	if (rule.kind == RULE_STOP)
		return rule;
	if (is_named(converter, "runtime.systemstack") && converter->curg) {
		rule.kind = RULE_GO_SYSTEM;
		rule.addend = (int16_t)converter->curg;
	} else if (is_named(converter, "runtime.cgocallback")) {
		if (!converter->curg)
			return RULE_STOPPING(STOP_UNSUPPORTED);
		rule.kind = RULE_GO_CALLED_BACK;
		rule.addend = (int16_t)converter->curg;
	} else if (is_named(converter, "runtime.asmcgocall") &&
		   converter->phase == PHASE_OTHER_STACK) {
		rule.base = instruction_set.go_old_sp;
	} else if (is_named(converter, "runtime.asmcgocall") && offsets->stack_slot) {
		/* The goroutine is in the higher slot on x86-64, and in the lower on arm64. */
		rule.kind = RULE_GO_CALLS_C;
		rule.addend = (int16_t)(offsets->stack_slot - (ARCH_HAS_LINK_REGISTER ? 8 : 0));
		rule.index = offsets->stack_slot / 8 - !ARCH_HAS_LINK_REGISTER;
	} else if (size) {
		/* The calls into the vDSO, which leave the frame pointer alone. */
		rule.base = ARCH_FP;
		rule.offset = ARCH_HAS_LINK_REGISTER ? (int32_t)size + 8 : 16;
	} else {
		return RULE_STOPPING(STOP_UNSUPPORTED);
	}
	return rule;
}

static void add(struct converter *converter, uint64_t start, uint64_t end, struct unwind_rule rule)
{
	code_layer_add(converter->map, &converter->layer,
		       (struct code_range){ .start = start,
					    .end = end,
					    .function = converter->function.start,
					    .source = RULES_FROM_GO },
		       rule);
}

static struct unwind_rule phase_rule(const struct converter *converter, int64_t size)
{
	struct unwind_rule rule = frame_rule(converter, size);

	if (converter->phase == PHASE_NEW_THREAD)
		return RULE_STOPPING(STOP_WHOLE);
	if (converter->phase == PHASE_CLONING)
		rule.flags |= RULE_AFTER_CLONE;
	else if (converter->phase != PHASE_OWN_STACK)
		return other_stack_rule(converter, size);
	return rule;
}

/* @counted says that the table's frame size follows this instruction's change to sp. */
static void phase_step(struct converter *converter, const struct instruction *instruction,
		       bool counted)
{
	bool moves = instruction->sp.base && !counted;

	if (converter->phase == PHASE_CLONING && instruction->flow == FLOW_RETURN)
		converter->phase = PHASE_NEW_THREAD;
	else if (moves && converter->phase == PHASE_OWN_STACK)
		converter->phase = PHASE_OTHER_STACK;
	else if (moves && converter->phase == PHASE_CALLED)
		converter->phase = PHASE_OWN_STACK;
}

static void assembly_range_add(struct converter *converter, const struct go_pc_range *range)
{
	struct instruction instruction;

	for (uint64_t at = range->start; at < range->end && decode(converter, at, &instruction);
	     at += instruction.length) {
		if (instruction.flow == FLOW_SYSCALL && converter->phase == PHASE_OWN_STACK &&
		    is_named(converter, "runtime.clone"))
			converter->phase = PHASE_CLONING;
		if (instruction_calls(&instruction) && converter->phase == PHASE_OTHER_STACK)
			converter->phase = PHASE_CALLED;
		add(converter, at, at + instruction.length, phase_rule(converter, range->value));
		phase_step(converter, &instruction, at + instruction.length == range->end);
	}
}

/* The way in from C runs straight through, and saves the registers that its callers may need. */
static void c_entry_add(struct converter *converter)
{
	struct frame_state state = frame_state_at_entry();
	struct instruction instruction;

	for (uint64_t at = converter->function.start;
	     at < converter->function.end && decode(converter, at, &instruction);
	     at += instruction.length) {
		add(converter, at, at + instruction.length, frame_state_rule(&state));
		frame_state_step(&state, &instruction);
	}
}

static void function_add(struct converter *converter)
{
	struct go_function *function = &converter->function;
	struct go_pc_range range = {};

	/* A signal handler is marked as a top frame too, but its trampoline leads on. */
	if (converter->map->bounds_only ||
	    (function->flags & GO_TOP_FRAME && !is_named(converter, "runtime.sigtramp"))) {
		add(converter, function->start, function->end, RULE_STOPPING(STOP_WHOLE));
		return;
	}
	if (is_named(converter, "crosscall2")) {
		c_entry_add(converter);
		return;
	}
	converter->phase = PHASE_OWN_STACK;
	if (function->flags & GO_WRITES_SP)
		converter->offsets = offsets_find(converter);
	if (text_after(function->name, "runtime.sigreturn"))
		add(converter, function->start - 1,
		    signal_trampoline_end(converter->file, function->start),
		    (struct unwind_rule){ .kind = RULE_SIGNAL });

	while (go_pc_range_next(converter->table, function, &function->frame_sizes, &range)) {
		if (function->flags & GO_WRITES_SP)
			assembly_range_add(converter, &range);
		else
			add(converter, range.start, range.end, frame_rule(converter, range.value));
	}
}

/* The highest offset in a g or an m that the function with this name and these flags touches. */
static int64_t field_find(struct converter *converter, const char *name, uint8_t flags)
{
	int64_t offset = 0;

	for (uint64_t i = 0; i < converter->table->function_count && !offset; i++)
		if (go_table_function(converter->table, i, &converter->function) &&
		    (converter->function.flags & flags) == flags && is_named(converter, name))
			offset = offsets_find(converter).curg;
	return offset;
}

static int64_t curg_find(struct converter *converter)
{
	return field_find(converter, "runtime.systemstack", GO_WRITES_SP);
}

bool go_label_offsets(const struct elf_file *file, const struct go_table *table, uint16_t *curg,
		      uint16_t *labels)
{
	struct converter converter = { .file = file, .table = table };

	*labels = field_find(&converter, "runtime/pprof.runtime_setProfLabel", 0);
	*curg = *labels ? curg_find(&converter) : 0;
	return *curg;
}

static void functions_add(struct converter *converter, uint64_t first, uint64_t end)
{
	struct go_function *function = &converter->function;

	for (uint64_t i = first; i < MIN(end, converter->table->function_count); i++)
		if (go_table_function(converter->table, i, function) &&
		    !function->frame_sizes.failed &&
		    elf_code_segment(converter->file, function->start))
			function_add(converter);
}

void go_rules_add(struct code_map *map, const struct elf_file *file, const struct go_table *table,
		  const struct ranges *parts)
{
	struct converter converter = { .map = map, .file = file, .table = table };

	converter.curg = curg_find(&converter);
	if (parts)
		vector_foreach(part, parts)
			functions_add(&converter, go_table_search(table, part->first),
				      go_table_search(table, part->end) + 2);
	else
		functions_add(&converter, 0, UINT64_MAX);
	code_map_merge(map, &converter.layer, LAYER_BELOW);
}
