/*
 * A hostile V8. The input chooses each word that the walker reads, mostly among values that pass
 * its checks, so that a walk gets far and its definitions reach the daemon's decoders.
 */
#include "base/cursor.h"
#include "daemon/host/runtimes/expand.h"
#include "symbolize/runtimes/outline.h"
#include "tests/fuzz/target.h"

#define TARGET_READ chosen_read

static bool chosen_read(void *to, uint64_t size, uint64_t address);

#include "tests/support/walked.h"

#define BUILTINS 0x100000UL
#define CODE 0x7000000000UL
#define STACK 0x7f00000000UL
#define HEAP 0x2000000000UL
#define MAPS 0x3000000000UL

/* An object's address tells its type, so that it has the same one at each read. */
#define KIND_SHIFT 20
#define MAP_SIZE 64

enum type {
	HEADER = 192,
	SHARED,
	SCRIPT,
	SCOPE,
	BYTECODE,
	DEBUG_INFO,
	INTERPRETER_DATA,
};

/* The first are strings: narrow, wide, joined, external and sliced. */
static const uint16_t types[] = { 8,	  0,	  41,	    42,		43,
				  HEADER, SHARED, SHARED,   SHARED,	SCRIPT,
				  SCRIPT, SCOPE,  BYTECODE, DEBUG_INFO, INTERPRETER_DATA,
				  SHARED };

/* Nearly that of V8 14. */
static const struct javascript_layout layout = {
	.bytecode_sizes = HEAP,
	.bytecode_sizes_size = 600,
	.first_builtin_word = 7,
	.isolate_exit = 320,
	.header_type = HEADER,
	.shared_type = SHARED,
	.script_type = SCRIPT,
	.scope_type = SCOPE,
	.bytecode_type = BYTECODE,
	.debug_info_type = DEBUG_INFO,
	.interpreter_data_type = INTERPRETER_DATA,
	.builtin_exit_frame = 3,
	.regexp_frame = 4,
	.wasm_frame = 5,
	.regexp_kind = 4,
	.baseline_kind = 6,
	.maglev_kind = 8,
	.header_size = 32,
	.code_data = 8,
	.code_positions = 16,
	.code_flags = 52,
	.code_size = 56,
	.data_literals = 40,
	.data_id = 64,
	.function_shared = 32,
	.shared_name = 24,
	.shared_script = 40,
	.shared_literal = 60,
	.script_url = 112,
	.scope_flags = 12,
	.scope_locals = 48,
	.function_scope_type = 4,
	.bytecode_positions = 24,
	.bytecode_start = 64,
	.has_fast_call_exits = true,
};

static struct cursor input, rest;

/* The input is used again and again, so a short one can make a long walk. */
static uint8_t byte_next(void)
{
	if (!cursor_left(&rest))
		rest = input;
	return cursor_u8(&rest);
}

static uint64_t map_of(uint64_t kind)
{
	return MAPS + kind % ARRAY_SIZE(types) * MAP_SIZE + 1;
}

static uint64_t object_of(uint64_t kind)
{
	return HEAP + (kind << KIND_SHIFT) + 1;
}

/* What a sound object of the kind has at @offset, or 0. */
static uint64_t field_of(uint64_t kind, uint64_t offset, uint64_t small)
{
	uint16_t type = types[kind % ARRAY_SIZE(types)];

	if (type == SCRIPT)
		return offset <= 16 ? object_of(small % 5) : small << 32;
	if (type == SHARED && (offset == 24 || offset == 40))
		return object_of(offset == 24 ? 11 : 9);
	if (type == SCOPE && offset)
		return offset == 8 ? (small << 12 | 4) << 32 :
		       offset < 48 ? 1UL << 32 :
				     object_of(small % 5);
	return offset == 8 ? small << 35 : offset == 32 ? object_of(6) : 0;
}

static uint64_t word_choose(uint64_t address)
{
	uint64_t byte = byte_next(), small = byte >> 3, object = object_of(small);
	const uint64_t choices[] = {
		small,
		object,
		object,
		small << 32,
		small << 36 | small << 8 | small,
		address + 16 * small,
		(small & 1 ? BUILTINS : CODE) + 72 * small,
		byte * GOLDEN,
	};

	if (address - MAPS < ARRAY_SIZE(types) * MAP_SIZE)
		return types[(address - MAPS) / MAP_SIZE];
	if (address - HEAP < 32UL << KIND_SHIFT && address % (1UL << KIND_SHIFT) == 0)
		return map_of(address >> KIND_SHIFT);
	if (address - HEAP < 32UL << KIND_SHIFT && byte % 8 &&
	    field_of(address >> KIND_SHIFT, address % (1UL << KIND_SHIFT), small))
		return field_of(address >> KIND_SHIFT, address % (1UL << KIND_SHIFT), small);
	if (address == CODE - layout.header_size)
		return map_of(5);
	return choices[byte % ARRAY_SIZE(choices)];
}

static bool chosen_read(void *to, uint64_t size, uint64_t address)
{
	/* A search for a header, or a copy of a long table, would take most of the time. */
	if (size > 512 && address - STACK > MIB && address - CODE + 4096 > 8192) {
		memset(to, 0, size);
		return false;
	}
	for (uint64_t at = 0; at < size; at += 8)
		memcpy((uint8_t *)to + at, &(uint64_t){ word_choose(address + at) },
		       MIN(size - at, 8));
	return byte_next() != UINT8_MAX;
}

/* The peeker's answer is no more to be trusted than the kernel side's. */
static void unread_answer(struct definitions *definitions)
{
	struct outliner outliner = { .character_size = byte_next() % 3 };
	struct buffer outline = {};

	outliner_add(&outliner, input);
	outliner_finish(&outliner, &outline);
	for (size_t count = byte_next() % 4; count; count--)
		outline.items[byte_next() % outline.count] = byte_next();
	while (definitions->unread.count)
		definitions_take_outline(definitions, definitions->unread.items->key,
					 cursor_over(outline.items, outline.count));
	REQUIRE(!definitions->deferred.count && !definitions->deferred_memory);
	vector_free(&outline);
}

/* The decoders of tables, with the input as each table. */
static void tables_decode(uint32_t version)
{
	struct function_parts parts = { .version = version, .first_line = byte_next() };
	struct function_text text = {};

	for (size_t i = 0; i < FUNCTION_PARTS; i++) {
		/* Half of the parts are missing. */
		parts.bytes[i] = cursor_at(input, byte_next() * cursor_left(&input) / 128);
		parts.details[i] = i == PART_LINES ? byte_next() % 4 : byte_next();
	}
	javascript_describe(&parts, &text);
	for (size_t i = 0; i < text.scopes.count; i++)
		REQUIRE(text.scopes.items[i].caller <= i);
	for (size_t i = 1; i < text.lines.count; i++)
		REQUIRE(text.lines.items[i - 1].position < text.lines.items[i].position);
	function_text_deinit(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct target *target;
	struct interpreted_place place;
	struct sample sample = {};
	struct runtime_walk *walk;
	enum stop stop;

	if (!target)
		target = target_create((struct runtime){ .kind = RUNTIME_JAVASCRIPT,
							 .builtins_start = BUILTINS,
							 .builtins_size = MIB,
							 .javascript = layout });
	walk = &target->walk;
	input = rest = cursor_over(data, size);
	walk->seed++;
	walk->runtime.version = RUNTIME_VERSION(12 + byte_next() % 3, 0);
	for (size_t i = 0; i < ARCH_REGISTERS; i++)
		walk->state.registers[i] = word_choose(STACK);
	unwind_begin(&walk->state);
	walk->state.pc = (byte_next() & 1 ? BUILTINS : CODE) + byte_next();
	walk->state.is_in_call = byte_next() & 1;
	walk->stack_pointer = walk->state.registers[ARCH_SP] = STACK;
	walk->state.registers[ARCH_FP] = STACK + 8UL * (byte_next() % 16);
	walk->thread_pointer = STACK + MIB;

	stop = target_walk(target);
	REQUIRE(stop == STOP_NONE || stop == STOP_WHOLE || stop == STOP_INTERPRETER ||
		stop == STOP_TOO_DEEP);
	REQUIRE(target->reads <= READ_BUDGET && target->frames.count <= MAX_INTERPRETED_FRAMES);
	unread_answer(&target->definitions);
	vector_foreach(frame, &target->frames)
		vector_push(&sample.interpreted, *frame);
	sample.interpreted_end = target->end;
	definitions_expand(&target->definitions, &sample);
	REQUIRE(sample.interpreted.count <= MAX_INTERPRETED_FRAMES);
	vector_foreach(frame, &sample.interpreted)
		if (definitions_find(&target->definitions, frame->key, frame->position, &place))
			REQUIRE(*place.name);
	vector_free(&sample.interpreted);
	target->definitions.has_rotated = false;
	tables_decode(walk->runtime.version);
	return 0;
}
