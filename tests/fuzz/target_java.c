/*
 * A hostile JVM. The input chooses each word that the walker reads, mostly among values that pass
 * its checks, so that a walk gets far.
 */
#include "base/cursor.h"
#include "daemon/host/runtimes/expand.h"
#include "tests/fuzz/target.h"

#define TARGET_READ chosen_read

static bool chosen_read(void *to, uint64_t size, uint64_t address);

#include "tests/support/walked.h"

#define CODE 0x7000000000UL
#define CODE_SIZE 0x100000UL
#define INTERPRETER_SIZE 0x1000UL
#define STACK 0x7f00000000UL
#define NMETHOD_SIZE 224

static struct cursor input, rest;

/* The input is used again and again, so a short one can make a long walk. */
static uint8_t byte_next(void)
{
	if (!cursor_left(&rest))
		rest = input;
	return cursor_u8(&rest);
}

static uint64_t word_choose(uint64_t address)
{
	uint64_t byte = byte_next(), small = byte >> 3;
	const uint64_t choices[] = {
		small,
		address + 16 * small,
		CODE + INTERPRETER_SIZE + 64 * small,
		CODE + 8 * small,
		small << 48 | small << 32 | small << 16 | small,
		(uint64_t)NMETHOD_SIZE << 32 | CODE_SIZE,
		1UL << 32 | 4096,
		byte * GOLDEN,
	};

	return choices[byte % ARRAY_SIZE(choices)];
}

static bool chosen_read(void *to, uint64_t size, uint64_t address)
{
	for (uint64_t at = 0; at < size; at += 8)
		memcpy((uint8_t *)to + at, &(uint64_t){ word_choose(address + at) },
		       MIN(size - at, 8));
	return byte_next() != UINT8_MAX;
}

/* That of Java 25. */
static const struct java_layout layout = {
	.stubs = 8,
	.frozen = { 8, 16, 24, 32, 40, 48, 56, 64, 72 },
	.block_header_size = 8,
	.block_is_used = 4,
	.stub_begin = 24,
	.blob_size = 24,
	.blob_header_size = 52,
	.blob_name = 8,
	.blob_frame_size = 44,
	.blob_frame_complete = 54,
	.upcall_anchor = 72,
	.nmethod_size = NMETHOD_SIZE,
	.nmethod_method = 80,
	.nmethod_compile_id = 212,
	.nmethod_original_pc = 208,
	.code = { .offset = 36 },
	.pcs = { .base = 96, .offset = 196 },
	.pcs_end = { .base = 96, .offset = 200 },
	.scopes = { .base = 96, .offset = 200 },
	.metadata = { .base = 16, .offset = 28 },
	.method_const = 8,
	.const_size = 56,
	.const_words = 24,
	.const_pool = 8,
	.const_flags = 28,
	.const_code_size = 34,
	.const_name = 36,
	.has_lines_flag = 1,
	.pool_file = 54,
	.symbol_length = 4,
	.symbol_text = 6,
	.anchor_pc = 8,
	.anchor_fp = 16,
	.frame_wrapper = 48,
	.frame_bytecode = 64,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct target *target;
	struct sample sample = {};
	struct runtime_walk *walk;
	enum stop stop;

	if (!target)
		target = target_create((struct runtime){
			.kind = RUNTIME_JAVA, .version = RUNTIME_VERSION(25, 0), .java = layout });
	walk = &target->walk;
	input = rest = cursor_over(data, size);
	walk->java.vm = (struct java_vm){ .seed = ++walk->seed,
					  .code_start = CODE,
					  .code_size = CODE_SIZE,
					  .interpreter_start = CODE,
					  .interpreter_size = INTERPRETER_SIZE,
					  .call_stub_return = CODE + INTERPRETER_SIZE + 1024,
					  .return_barrier = CODE + INTERPRETER_SIZE + 1984,
					  .heaps = { { CODE, CODE_SIZE, STACK, 7 } } };
	for (size_t i = 0; i < ARCH_REGISTERS; i++)
		walk->state.registers[i] = word_choose(STACK);
	unwind_begin(&walk->state);
	walk->state.pc = word_choose(CODE);
	walk->state.is_in_call = byte_next() & 1;
	walk->stack_pointer = walk->state.registers[ARCH_SP] = STACK;
	walk->thread_pointer = STACK + MIB;

	stop = target_walk(target);
	REQUIRE(stop == STOP_NONE || stop == STOP_WHOLE || stop == STOP_INTERPRETER ||
		stop == STOP_TOO_DEEP);
	REQUIRE(target->reads <= READ_BUDGET && target->frames.count <= MAX_INTERPRETED_FRAMES);
	vector_foreach(frame, &target->frames)
		vector_push(&sample.interpreted, *frame);
	sample.interpreted_end = target->end;
	definitions_expand(&target->definitions, &sample);
	REQUIRE(sample.interpreted.count <= MAX_INTERPRETED_FRAMES);
	vector_free(&sample.interpreted);
	target->definitions.has_rotated = false;
	return 0;
}
