/* Builds PHP's state in the memory of a target of tests/support/walked.h. */
#pragma once

#include "tests/support/walked.h"

#define PHP_VERSIONS 7
#define MADE_INSTRUCTIONS 4
#define MADE_STACK_POINTER 0x7ffd00000000UL

static inline uint64_t php_new(struct target *target, size_t size)
{
	uint64_t address = TARGET_START + target->memory.count;

	for (size_t i = 0; i < (size + 7) / 8; i++)
		buffer_append(&target->memory, &(uint64_t){ 0 }, 8);
	return address;
}

static inline void php_put(struct target *target, uint64_t address, uint64_t value, size_t size)
{
	memcpy(target->memory.items + (address - TARGET_START), &value, size);
}

static inline uint64_t php_get(struct target *target, uint64_t address)
{
	current_target = target;
	return target_word(address);
}

static inline uint64_t php_string(struct target *target, const char *text)
{
	uint64_t string = php_new(target, PHP_USUAL_STRING_SIZE + strlen(text));

	php_put(target, string + PHP_STRING_FLAGS, PHP_STRING_TYPE, 4);
	php_put(target, string + PHP_STRING_LENGTH, strlen(text), 8);
	memcpy(target->memory.items + (string - TARGET_START) + PHP_STRING_TEXT, text,
	       strlen(text));
	return string;
}

static inline uint64_t php_named(struct target *target, uint8_t type, const char *class,
				 const char *name)
{
	uint64_t function = php_new(target, OBJECT_SIZE), owner = class ? php_new(target, 16) : 0;

	php_put(target, function + PHP_FUNCTION_TYPE, type, 1);
	php_put(target, function + PHP_FUNCTION_NAME, name ? php_string(target, name) : 0, 8);
	php_put(target, function + PHP_FUNCTION_CLASS, owner, 8);
	if (class)
		php_put(target, owner + PHP_CLASS_NAME, php_string(target, class), 8);
	return function;
}

static inline uint64_t php_internal(struct target *target, const char *name)
{
	uint64_t function = php_named(target, PHP_TYPE_INTERNAL, NULL, name);

	php_put(target, function + target->walk.runtime.php.function_entry, 0x400000, 8);
	return function;
}

/* It is in app.php, and has an instruction on each line from @line. */
static inline uint64_t php_user(struct target *target, const char *class, const char *name,
				uint32_t line)
{
	const struct php_layout *layout = &target->walk.runtime.php;
	uint64_t function = php_named(target, PHP_TYPE_USER, class, name);
	uint64_t code = php_new(target, (size_t)MADE_INSTRUCTIONS * PHP_INSTRUCTION_SIZE);

	for (uint64_t i = 0; i < MADE_INSTRUCTIONS; i++)
		php_put(target, code + i * PHP_INSTRUCTION_SIZE + PHP_INSTRUCTION_LINE, line + i,
			4);
	php_put(target, function + layout->function_instructions, code, 8);
	php_put(target, function + layout->function_instruction_count, MADE_INSTRUCTIONS, 4);
	php_put(target, function + layout->function_file, php_string(target, "app.php"), 8);
	php_put(target, function + layout->function_first_line, line, 4);
	return function;
}

static inline uint64_t php_instruction(struct target *target, uint64_t function, uint64_t index)
{
	return php_get(target, function + target->walk.runtime.php.function_instructions) +
	       index * PHP_INSTRUCTION_SIZE;
}

/* A frame that is at its function's second instruction, and has no caller yet. */
static inline uint64_t php_frame(struct target *target, uint64_t function, uint32_t flags)
{
	uint64_t frame = php_new(target, 80);

	php_put(target, frame + PHP_FRAME_INSTRUCTION, php_instruction(target, function, 1), 8);
	php_put(target, frame + PHP_FRAME_FUNCTION, function, 8);
	php_put(target, frame + PHP_FRAME_FLAGS, flags, 4);
	return frame;
}

/* Makes @frame the running one, and returns it. */
static inline uint64_t php_enter(struct target *target, uint64_t frame)
{
	uint64_t current = target->walk.runtime.root + target->walk.runtime.php.globals_frame;

	php_put(target, frame + PHP_FRAME_CALLER, php_get(target, current), 8);
	php_put(target, current, frame, 8);
	return frame;
}

static inline uint64_t php_call(struct target *target, uint64_t function, uint32_t flags)
{
	return php_enter(target, php_frame(target, function, flags));
}

/*
 * Resumes @count generators, of which each yields from the next. They take turns among the
 * @kinds functions. Returns the outermost.
 */
static inline uint64_t php_resume(struct target *target, const uint64_t *functions, size_t kinds,
				  size_t count)
{
	const struct php_layout *layout = &target->walk.runtime.php;
	uint64_t outermost = 0, last = 0, frame = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t generator = php_new(target, 320);

		frame = php_frame(target, functions[i % kinds],
				  PHP_CALL_FROM_C | PHP_CALL_GENERATOR);
		php_put(target, frame + PHP_FRAME_GENERATOR, generator, 8);
		php_put(target, generator + layout->generator_frame, frame, 8);
		if (last)
			php_put(target, last + layout->generator_delegate, generator, 8);
		outermost = outermost ?: generator;
		last = generator;
	}
	php_put(target, outermost + layout->generator_placeholder + PHP_FRAME_THIS, outermost, 8);
	php_put(target, last + layout->generator_flags, PHP_GENERATOR_IS_RUNNING, 1);
	if (count > 1)
		php_enter(target, outermost + layout->generator_placeholder);
	php_enter(target, frame);
	return outermost;
}

/* Starts a fiber whose native stack is the page at @start. Returns the fiber. */
static inline uint64_t php_fiber_start(struct target *target, uint64_t start)
{
	const struct php_layout *layout = &target->walk.runtime.php;
	uint64_t fiber = php_new(target, 320), stack = php_new(target, 16);
	uint64_t bottom = php_call(target, php_named(target, PHP_TYPE_INTERNAL, NULL, NULL), 0);
	uint64_t globals = target->walk.runtime.root;

	php_put(target, stack + PHP_NATIVE_STACK_START, start, 8);
	php_put(target, stack + PHP_NATIVE_STACK_SIZE, TARGET_PAGE_SIZE, 8);
	php_put(target, fiber + layout->fiber_stack, stack, 8);
	php_put(target, fiber + layout->fiber_bottom, bottom, 8);
	php_put(target, globals + layout->globals_fiber, fiber, 8);
	php_put(target, globals + layout->globals_context, php_new(target, 8), 8);
	php_put(target, globals + layout->globals_bailout, start + 512, 8);
	target->walk.stack_pointer = start + 256;
	return fiber;
}

/* A process of one of the PHP_VERSIONS, whose script is at line 2. */
static inline struct target *php_create(uint32_t index)
{
	static const struct {
		uint32_t version;
		uint32_t api;
		struct php_layout layout;
	} rows[PHP_VERSIONS] = {
#include "symbolize/runtimes/php_layouts.h"
	};
	struct target *target = target_create((struct runtime){
		.kind = RUNTIME_PHP, .version = rows[index].version, .php = rows[index].layout });

	target->walk.runtime.root = php_new(target, 2048);
	target->walk.host_seed = 7;
	target->walk.is_main_thread = true;
	target->walk.stack_pointer = MADE_STACK_POINTER;
	target->walk.main_stack_top = MADE_STACK_POINTER + 4096;
	php_put(target, target->walk.runtime.root + rows[index].layout.globals_bailout,
		MADE_STACK_POINTER + 512, 8);
	php_call(target, php_user(target, NULL, NULL, 1), PHP_CALL_FROM_C);
	return target;
}

/* Begins the request that has this number. */
static inline void php_request(struct target *target, uint64_t number)
{
	struct php_layout *layout = &target->walk.runtime.php;

	layout->request_time = layout->request_time ?: php_new(target, 8);
	php_put(target, layout->request_time, PHP_DATE_BITS << PHP_DATE_SHIFT | number, 8);
}

/* Makes the second instruction of @caller a call of @callee that has no frame. */
static inline void php_frameless_call(struct target *target, uint64_t caller, uint64_t callee)
{
	uint64_t table = php_new(target, 32), instruction = php_instruction(target, caller, 1);

	target->walk.runtime.php.frameless_functions = table;
	php_put(target, table, table + 8, 8);
	php_put(target, table + 24, callee, 8);
	php_put(target, instruction + PHP_INSTRUCTION_OPCODE, PHP_LAST_FRAMELESS_OPCODE, 1);
	php_put(target, instruction + PHP_INSTRUCTION_EXTRA, 2, 4);
}
