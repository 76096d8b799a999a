/* Builds Perl's state in the memory of a target of tests/support/walked.h. */
#pragma once

#include "tests/support/walked.h"

static const struct {
	uint32_t version;
	struct perl_layout layout;
} perl_versions[] = {
#include "symbolize/runtimes/perl_layouts.h"
};

/* Each version is built with threads and without. */
#define PERL_BUILDS (2 * ARRAY_SIZE(perl_versions))
#define MADE_CONTEXTS 8

/* The interpreter is first. Without threads, its fields stand for the variables. */
#define MADE_INTERPRETER TARGET_START

static inline uint64_t perl_new(struct target *target, size_t size)
{
	uint64_t address = TARGET_START + target->memory.count;

	for (size_t i = 0; i < (size + 7) / 8; i++)
		buffer_append(&target->memory, &(uint64_t){ 0 }, 8);
	return address;
}

static inline void perl_put(struct target *target, uint64_t address, uint64_t value, size_t size)
{
	memcpy(target->memory.items + (address - TARGET_START), &value, size);
}

static inline uint64_t perl_get(struct target *target, uint64_t address)
{
	current_target = target;
	return target_word(address);
}

/* The text begins at @offset. */
static inline uint64_t perl_text(struct target *target, size_t offset, const char *text)
{
	uint64_t address = perl_new(target, offset + strlen(text) + 2);

	memcpy(target->memory.items + (address - TARGET_START) + offset, text, strlen(text));
	return address;
}

static inline uint64_t perl_hek(struct target *target, const char *text)
{
	uint64_t hek = perl_text(target, PERL5_HEK_TEXT, text);

	perl_put(target, hek + PERL5_HEK_LENGTH, strlen(text), 4);
	return hek;
}

/* The body follows the head. */
static inline uint64_t perl_value(struct target *target, uint32_t flags, size_t body_size)
{
	uint64_t value = perl_new(target, PERL5_SV_SIZE + body_size);

	perl_put(target, value + PERL5_SV_BODY, value + PERL5_SV_SIZE, 8);
	perl_put(target, value + PERL5_SV_FLAGS, flags, 4);
	return value;
}

static inline uint64_t perl_stash(struct target *target, const char *name)
{
	uint64_t stash = perl_value(target, PERL5_TYPE_HV | PERL5_HV_HAS_AUX, 80);
	uint64_t aux = stash + PERL5_SV_SIZE + target->walk.runtime.perl.hash_aux;

	if (!target->walk.runtime.perl.hash_aux) {
		aux = perl_new(target, 48) + 8;
		perl_put(target, stash + PERL5_SV_VALUE, aux - 8, 8);
	}
	perl_put(target, aux + PERL5_AUX_NAME, perl_hek(target, name), 8);
	return stash;
}

static inline uint64_t perl_glob(struct target *target, uint64_t stash, const char *name)
{
	uint64_t glob = perl_value(target, PERL5_TYPE_GV, PERL5_GV_STASH + 8);

	perl_put(target, glob + PERL5_SV_VALUE, perl_new(target, PERL5_GP_EFFECTIVE_GV + 8), 8);
	perl_put(target, glob + PERL5_SV_SIZE + PERL5_GV_NAME, perl_hek(target, name), 8);
	perl_put(target, glob + PERL5_SV_SIZE + PERL5_GV_STASH, stash, 8);
	return glob;
}

static inline uint64_t perl_op(struct target *target, uint16_t type, uint64_t sibling)
{
	uint64_t op = perl_new(target, PERL5_COP_HEAD_SIZE);

	perl_put(target, op + PERL5_OP_BITS, type | (sibling ? PERL5_OP_HAS_SIBLING : 0), 2);
	perl_put(target, op + PERL5_OP_SIBLING, sibling, 8);
	return op;
}

/* A statement of app.pl, whose ops are @tree. */
static inline uint64_t perl_cop(struct target *target, uint32_t line, uint64_t tree)
{
	const struct perl_layout *layout = &target->walk.runtime.perl;
	uint64_t file = layout->is_threaded ? perl_text(target, 0, "app.pl") :
					      perl_glob(target, 0, "_<app.pl");
	uint64_t cop = perl_op(target, layout->op_nextstate, tree);

	perl_put(target, cop + PERL5_COP_LINE, line, 4);
	perl_put(target, cop + PERL5_COP_FILE, file, 8);
	return cop;
}

/* A sub of the package Shop, whose first statement is at @line. */
static inline uint64_t perl_sub(struct target *target, const char *name, uint32_t line,
				uint32_t flags)
{
	uint64_t sub = perl_value(target, PERL5_TYPE_CV, PERL5_CV_DEPTH + 4);
	uint64_t body = sub + PERL5_SV_SIZE, stash = perl_stash(target, "Shop");

	perl_put(target, body + PERL5_CV_FLAGS, flags, 4);
	perl_put(target, body + PERL5_CV_STASH, stash, 8);
	perl_put(target, body + PERL5_CV_START, perl_cop(target, line, 0), 8);
	perl_put(target, body + PERL5_CV_NAME,
		 flags & PERL5_CV_IS_NAMED ? perl_hek(target, name) :
					     perl_glob(target, stash, name),
		 8);
	return sub;
}

static inline uint64_t perl_stack(struct target *target)
{
	return perl_get(target, MADE_INTERPRETER + target->walk.runtime.perl.interpreter_stack);
}

static inline void perl_stack_push(struct target *target)
{
	const struct perl_layout *layout = &target->walk.runtime.perl;
	uint64_t stack = perl_new(target, PERL5_STACK_HEAD_SIZE);

	perl_put(target, stack + PERL5_STACK_VALUES, perl_value(target, PERL5_TYPE_AV, 0), 8);
	perl_put(target, stack + PERL5_STACK_CONTEXTS,
		 perl_new(target, (size_t)MADE_CONTEXTS * layout->context_size), 8);
	perl_put(target, stack + PERL5_STACK_PREVIOUS, perl_stack(target), 8);
	perl_put(target, stack + PERL5_STACK_TOP, UINT32_MAX, 4);
	perl_put(target, stack + PERL5_STACK_LIMIT, MADE_CONTEXTS - 1, 4);
	perl_put(target, stack + PERL5_STACK_TOP_CALL, UINT32_MAX, 4);
	perl_put(target, MADE_INTERPRETER + layout->interpreter_stack, stack, 8);
}

static inline void perl_run_at(struct target *target, uint64_t cop, uint64_t op)
{
	perl_put(target, MADE_INTERPRETER + target->walk.runtime.perl.interpreter_cop, cop, 8);
	perl_put(target, MADE_INTERPRETER + target->walk.runtime.perl.interpreter_op, op, 8);
}

/* Enters a context at the statement @cop. Returns its address. */
static inline uint64_t perl_push(struct target *target, uint8_t type, uint64_t cop, uint64_t sub,
				 uint64_t return_op)
{
	const struct perl_layout *layout = &target->walk.runtime.perl;
	uint64_t stack = perl_stack(target);
	uint32_t index = perl_get(target, stack + PERL5_STACK_TOP) + 1;
	uint64_t context = perl_get(target, stack + PERL5_STACK_CONTEXTS) +
			   (uint64_t)index * layout->context_size;

	perl_put(target, stack + PERL5_STACK_TOP, index, 4);
	perl_put(target, context, type, 1);
	perl_put(target, context + layout->context_cop, cop, 8);
	perl_put(target, context + layout->context_sub, sub, 8);
	perl_put(target, context + layout->context_return, return_op, 8);
	if (perl_type_is_call(type)) {
		perl_put(target, context + layout->context_lower_call,
			 perl_get(target, stack + PERL5_STACK_TOP_CALL), 4);
		perl_put(target, stack + PERL5_STACK_TOP_CALL, index, 4);
	}
	return context;
}

/* The parts of the state that perl_shop_create() makes. */
struct perl_shop {
	uint64_t price;	   /* the innermost sub */
	uint64_t leaf;	   /* its context */
	uint64_t caller;   /* the statement that has called it */
	uint64_t branch;   /* the op of `if` in the main program */
	uint64_t key_slot; /* where the thread has its interpreter */
};

#define PERL_SHOP "Shop::price:11 (sort):22| (eval):21 Shop::total:20 (main):3|"

/* Line 3 of the main program is alone in an `if` of line 2, and calls total(). */
static inline struct target *perl_shop_create(uint32_t build, struct perl_shop *ret)
{
	struct target *target = target_create(
		(struct runtime){ .kind = RUNTIME_PERL, .perl = perl_versions[build / 2].layout });
	struct perl_layout *layout = &target->walk.runtime.perl;
	uint64_t after, call, idle;

	perl_new(target, OBJECT_SIZE);
	layout->is_threaded = build % 2;
	layout->op_variable = MADE_INTERPRETER + layout->interpreter_op;
	layout->cop_variable = MADE_INTERPRETER + layout->interpreter_cop;
	target->walk.runtime.root = build % 2 ? 0 : MADE_INTERPRETER + layout->interpreter_stack;
	target->walk.is_main_thread = !layout->is_threaded;
	perl_stack_push(target);
	perl_push(target, PERL5_CONTEXT_BLOCK, 0, 0, 0);

	after = perl_op(target, 1, 0);
	call = perl_op(target, 1, 0);
	idle = perl_op(target, 0, call);
	ret->branch = perl_op(target, 1, after);
	perl_put(target, call + PERL5_OP_NEXT, after, 8);
	perl_put(target, idle + PERL5_OP_FORMER_TYPE, layout->op_nextstate, 8);
	perl_put(target, idle + PERL5_COP_LINE, 3, 4);
	perl_put(target, ret->branch + PERL5_OP_FLAGS, PERL5_OP_HAS_CHILDREN, 1);
	perl_put(target, ret->branch + PERL5_OP_FIRST_CHILD, idle, 8);
	perl_push(target, PERL5_CONTEXT_SUB, perl_cop(target, 2, ret->branch),
		  perl_sub(target, "total", 20, PERL5_CV_IS_NAMED), after);
	perl_push(target, PERL5_CONTEXT_EVAL, perl_cop(target, 20, 0), 0, after);
	perl_push(target, PERL5_CONTEXT_BLOCK, 0, 0, 0);
	perl_stack_push(target);
	perl_push(target, PERL5_CONTEXT_SORT, perl_cop(target, 21, 0), 0, 0);
	ret->price = perl_sub(target, "price", 10, 0);
	ret->caller = perl_cop(target, 22, 0);
	ret->leaf = perl_push(target, PERL5_CONTEXT_SUB, ret->caller, ret->price, 0);
	perl_run_at(target, perl_cop(target, 11, 0), after);

	target->walk.thread_pointer = perl_new(target, PERL5_KEYS_SIZE) + PERL5_KEYS_BELOW;
	ret->key_slot = target->walk.thread_pointer - PERL5_KEYS_BELOW + 792;
	perl_put(target, ret->key_slot - 16, ret->price, 8);
	perl_put(target, ret->key_slot, MADE_INTERPRETER, 8);
	return target;
}
