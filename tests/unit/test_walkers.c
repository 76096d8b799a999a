/* Interpreters' state, made by hand and then damaged. */
#include "base/clock.h"
#include "tests/support/unit.h"
#include "tests/support/walked.h"

#define DEPTH 5
#define THREAD_POINTER 0x7f0000001000UL
#define WILD 0xdead0000UL

/* From the leaf. */
struct places {
	uint64_t thread;
	uint64_t frames[DEPTH];
	uint64_t codes[DEPTH];
	uint64_t names[DEPTH];
	uint64_t lines[DEPTH];
};

static uint64_t allocate(struct target *target, size_t size)
{
	uint64_t address = TARGET_START + target->memory.count;

	for (size_t i = 0; i < (size + 7) / 8 * 8; i++)
		vector_push(&target->memory, 0);
	return address;
}

static void put_bytes(struct target *target, uint64_t address, const void *bytes, size_t size)
{
	assert_true(address - TARGET_START + size <= target->memory.count);
	memcpy(target->memory.items + (address - TARGET_START), bytes, size);
}

static void put(struct target *target, uint64_t address, uint64_t word)
{
	put_bytes(target, address, &word, 8);
}

static void put_half(struct target *target, uint64_t address, uint32_t half)
{
	put_bytes(target, address, &half, 4);
}

static uint64_t python_string(struct target *target, const char *text)
{
	const struct python_layout *layout = &target->walk.runtime.python;
	const uint32_t compact_ascii = 1 | 8 | 16;
	uint64_t string = allocate(target, 128);

	put(target, string + layout->string_length, strlen(text));
	put_half(target, string + layout->string_state, compact_ascii << layout->string_kind_shift);
	put_bytes(target, string + layout->string_ascii_data, text, strlen(text));
	return string;
}

/* The function fN begins at line 10 N, and its frame is on the line after that. */
static void python_function(struct target *target, struct places *places, size_t i, uint64_t type)
{
	const struct python_layout *layout = &target->walk.runtime.python;
	uint32_t minor = target->walk.runtime.version & 0xff;
	const char *table = minor == 9 ? "\2\1" : minor == 10 ? "\2\0\10\1" : "\xd0\1\1\xdb\1\1";
	uint64_t code = places->codes[i] = allocate(target, 256);
	uint64_t frame = places->frames[i] = allocate(target, 256);
	size_t size = minor == 9 ? 2 : minor == 10 ? 4 : 6;

	places->names[i] = python_string(target, (char[]){ 'f', (char)('0' + i), 0 });
	places->lines[i] = allocate(target, 64);
	put(target, places->lines[i] + layout->object_size, size);
	put_bytes(target, places->lines[i] + layout->bytes_data, table, size);
	put(target, code + layout->object_type, type);
	put(target, code + layout->object_size, 5);
	put(target, code + layout->code_name, places->names[i]);
	put(target, code + layout->code_file, python_string(target, "app.py"));
	put(target, code + layout->code_lines, places->lines[i]);
	put_half(target, code + layout->code_first_line, 10 * i);
	put(target, frame + layout->frame_code, code);
	put(target, frame + layout->frame_instruction,
	    minor < 11 ? 2 : code + layout->code_bytecode + 4);
	if (i)
		put(target, places->frames[i - 1] + layout->frame_previous, frame);
}

static struct target *python_create(uint32_t minor, struct places *places)
{
	struct target *target = target_create(python_of(minor));
	const struct python_layout *layout = &target->walk.runtime.python;
	uint64_t root = allocate(target, 256), interpreter = allocate(target, 256);
	uint64_t other = allocate(target, 256), c_frame = allocate(target, 32);
	uint64_t type = allocate(target, 64);

	places->thread = allocate(target, 256);
	target->walk.runtime.root = root;
	target->walk.thread_pointer = THREAD_POINTER;
	put(target, type + layout->type_name, type + 48);
	put_bytes(target, type + 48, "code", 4);
	put(target, root + layout->runtime_interpreters, interpreter);
	put(target, interpreter + layout->interpreter_threads, other);
	put(target, other + layout->thread_next, places->thread);
	put(target, places->thread + layout->thread_id, THREAD_POINTER);
	for (size_t i = 0; i < DEPTH; i++)
		python_function(target, places, i, type);
	put(target, c_frame + layout->c_frame_frame, places->frames[0]);
	if (layout->thread_c_frame)
		put(target, places->thread + layout->thread_c_frame, c_frame);
	if (layout->thread_frame)
		put(target, places->thread + layout->thread_frame, places->frames[0]);
	allocate(target, 256);
	return target;
}

static uint64_t ruby_string(struct target *target, const char *text)
{
	uint64_t string = allocate(target, 64);

	put(target, string, CRUBY_STRING | CRUBY_STRING_IS_OUTSIDE);
	put(target, string + CRUBY_STRING_LENGTH, strlen(text));
	put(target, string + CRUBY_STRING_POINTER, string + 40);
	put_bytes(target, string + 40, text, strlen(text));
	return string;
}

/* As python_function(). Each is a block whose scope leads to no method. */
static void ruby_function(struct target *target, struct places *places, size_t i)
{
	const struct ruby_layout *layout = &target->walk.runtime.ruby;
	uint64_t code = allocate(target, 40), scope = allocate(target, 24) + 16;
	uint64_t body = places->codes[i] = allocate(target, 256);

	places->names[i] = ruby_string(target, (char[]){ 'f', (char)('0' + i), 0 });
	places->lines[i] = allocate(target, CRUBY_LINE_ENTRY_SIZE);
	put_half(target, places->lines[i], 10 * i + 1);
	put(target, code, CRUBY_MEMO | CRUBY_MEMO_CODE << CRUBY_MEMO_SHIFT);
	put(target, code + layout->code_body, body);
	put_half(target, body + layout->body_size, 4);
	put(target, body + layout->body_label, places->names[i]);
	put(target, body + layout->body_path, ruby_string(target, "app.rb"));
	put(target, body + layout->body_lines, places->lines[i]);
	put_half(target, body + layout->body_line_count, 1);
	put(target, scope, CRUBY_FRAME_METHOD | CRUBY_SCOPE_IS_LOCAL);
	put(target, places->frames[i] + layout->frame_code, code);
	put(target, places->frames[i] + layout->frame_scope, scope);
}

static struct target *ruby_create(uint32_t version, struct places *places)
{
	struct target *target = target_create(ruby_of(version));
	const struct ruby_layout *layout = &target->walk.runtime.ruby;
	uint64_t storage = allocate(target, 256), thread = allocate(target, 512);
	uint64_t size = (DEPTH + 2UL) * layout->frame_size, stack = allocate(target, size);
	uint64_t context = places->thread = allocate(target, 256);

	target->walk.thread_pointer = storage + 128;
	target->walk.stack_pointer = THREAD_POINTER - 1024;
	/* The thread and its context point at each other, and each has a variable. */
	for (uint64_t offset = 64; offset < 256; offset += 128) {
		put(target, storage + offset, thread);
		put(target, storage + offset + 8, context);
	}
	put(target, thread + layout->thread_context, context);
	put(target, context + layout->context_thread, thread);
	put(target, context + layout->context_stack, stack);
	put(target, context + layout->context_stack_size, size / 8);
	put(target, context + layout->context_frame, stack + layout->frame_size);
	put(target, context + layout->context_native_start, THREAD_POINTER);
	for (size_t i = 0; i < DEPTH; i++) {
		places->frames[i] = stack + (i + 1) * layout->frame_size;
		ruby_function(target, places, i);
	}
	allocate(target, 256);
	return target;
}

/* The walk ends for this reason, after the first functions, each with its name and line. */
static void assert_walk(struct target *target, enum stop stop, size_t depth)
{
	assert_int_equal(target_walk(target), stop);
	assert_int_equal(target->end.depth, depth);
	assert_true(target->reads <= READ_BUDGET);
	for (size_t i = 0; i < depth; i++) {
		const struct interpreted_frame *frame = &target->frames.items[i];
		struct interpreted_place place;

		assert_true(definitions_find(&target->definitions, frame->key, frame->position,
					     &place));
		assert_string_equal(place.name, ((char[]){ 'f', (char)('0' + i), 0 }));
		assert_memory_equal(place.file, "app.", 4);
		assert_int_equal(place.line, 10 * i + 1);
	}
}

/* Nothing is known of it yet while it is damaged, and it is whole again once it is mended. */
static void assert_damage(struct target *target, uint64_t address, uint64_t word, enum stop stop,
			  size_t depth)
{
	uint64_t before;

	memcpy(&before, target->memory.items + (address - TARGET_START), 8);
	target->walk.seed++;
	put(target, address, word);
	assert_walk(target, stop, depth);
	put(target, address, before);
	assert_walk(target, STOP_WHOLE, DEPTH);
}

TEST(corrupt_python_ends_one_stack)
{
	for (uint32_t minor = 9; minor <= 12; minor++) {
		struct places at;
		struct target *target = python_create(minor, &at);
		const struct python_layout *layout = &target->walk.runtime.python;
		const struct {
			uint64_t address, word, depth;
		} damages[] = {
			{ at.frames[2] + layout->frame_previous, WILD, 3 },
			{ at.frames[2] + layout->frame_previous, at.frames[3] + 1, 3 },
			{ at.frames[0] + layout->frame_previous, at.frames[0], 1 },
			{ at.frames[2] + layout->frame_code, WILD, 2 },
			{ at.frames[2] + layout->frame_code, at.names[0], 2 },
			{ at.frames[2] + layout->frame_code, 0, 2 },
			{ at.codes[3] + layout->code_name, WILD, 3 },
			{ at.codes[3] + layout->code_file, 0, 3 },
			{ at.names[1] + layout->string_length, 1UL << 62, 1 },
			{ at.names[1] + layout->string_length, UINT64_MAX, 1 },
			{ at.lines[4] + layout->object_size, 1UL << 40, 4 },
		};

		assert_walk(target, STOP_WHOLE, DEPTH);
		for (size_t i = 0; i < ARRAY_SIZE(damages); i++)
			assert_damage(target, damages[i].address, damages[i].word, STOP_INTERPRETER,
				      damages[i].depth);
		target_destroy(target);
	}
}

TEST(no_frame_of_a_cycle_is_shown_twice)
{
	for (size_t from = 0; from < DEPTH; from++) {
		for (size_t to = 0; to <= from; to++) {
			struct places at;
			struct target *target = python_create(11, &at);

			put(target, at.frames[from] + target->walk.runtime.python.frame_previous,
			    at.frames[to]);
			target_walk(target);
			assert_in_range(target->end.depth, 1, from + 1);
			assert_walk(target, STOP_INTERPRETER, target->end.depth);
			target_destroy(target);
		}
	}
}

TEST(a_cycle_of_threads_ends_the_search)
{
	struct places at;
	struct target *target = python_create(12, &at);

	put(target, at.thread + target->walk.runtime.python.thread_next, at.thread);
	assert_damage(target, at.thread + target->walk.runtime.python.thread_id, 0, STOP_NONE, 0);
	target_destroy(target);
}

/*
 * Two states name the thread of the first stack. Each has one frame, and an entry frame on a stack
 * of its own. As in 3.13, nothing else leads to that stack unless @has_c_frames.
 */
static struct target *lent_python_create(bool has_c_frames, uint64_t stacks[2])
{
	struct places at;
	struct target *target = python_create(12, &at);
	struct python_layout *layout = &target->walk.runtime.python;
	const uint64_t threads[] = { at.thread, allocate(target, 256) };

	put(target, threads[0] + layout->thread_next, threads[1]);
	for (size_t i = 0; i < 2; i++) {
		uint64_t stack = stacks[i] = allocate(target, 1024), entry = stack + 256;

		put(target, threads[i] + layout->thread_id, stacks[0] + 1024);
		put(target, threads[i] + layout->thread_c_frame,
		    has_c_frames ? stack : at.frames[i]);
		put(target, stack + layout->c_frame_frame, at.frames[i]);
		put(target, at.frames[i] + layout->frame_previous, entry);
		put_bytes(target, entry + layout->frame_owner, &layout->first_native_owner, 1);
	}
	if (!has_c_frames) {
		layout->thread_frame = layout->thread_c_frame;
		layout->thread_c_frame = 0;
	}
	return target;
}

/* The name of the leaf that a thread on that stack is found in, or "" if it has none. */
static const char *leaf_name(struct target *target, uint64_t stack)
{
	struct interpreted_place place = { .name = "" };

	target->walk.stack_pointer = stack;
	target->walk.thread_pointer = stack + 1024;
	target_walk(target);
	if (target->end.depth)
		definitions_find(&target->definitions, target->frames.items[0].key, 0, &place);
	return place.name;
}

TEST(a_lent_state_belongs_to_the_thread_whose_stack_it_is_on)
{
	for (int has_c_frames = 0; has_c_frames < 2; has_c_frames++) {
		uint64_t stacks[2];
		struct target *target = lent_python_create(has_c_frames, stacks);

		/* With one tid for all, each walk begins with the finding of another's. */
		for (size_t i = 0; i < 4; i++) {
			const char *own = i % 2 ? "f1" : "f0",
				   *first = leaf_name(target, stacks[i % 2]);

			if (target->end.stop != STOP_INTERPRETER || *first)
				assert_string_equal(first, own);
			assert_string_equal(leaf_name(target, stacks[i % 2]), own);
		}
		target->walk.tid++;
		assert_string_equal(leaf_name(target, stacks[1] + 1024), "");
		target_destroy(target);
	}
}

TEST(a_ruby_function_is_read_once_in_a_walk)
{
	struct places at;
	struct target *target = ruby_create(0, &at);
	const struct ruby_layout *layout = &target->walk.runtime.ruby;
	size_t reads[2];

	for (size_t round = 0; round < 2; round++) {
		target_walk(target);
		assert_int_equal(target_walk(target), STOP_WHOLE);
		reads[round] = target->reads;
		for (size_t i = 1; i < DEPTH; i++)
			put_bytes(target, at.frames[i],
				  target->memory.items + (at.frames[0] - TARGET_START),
				  layout->frame_size);
	}
	assert_int_equal(target->frames.items[DEPTH - 1].key, target->frames.items[0].key);
	/* Its code, its body, its label and that label's text. */
	assert_true(reads[1] + 4UL * (DEPTH - 1) <= reads[0]);
	target_destroy(target);
}

TEST(a_new_function_at_an_old_address_has_its_own_name)
{
	for (uint32_t minor = 9; minor <= 13; minor++) {
		struct places at;
		struct target *target =
			minor < 13 ? python_create(minor, &at) : ruby_create(0, &at);
		uint32_t text = minor < 13 ? target->walk.runtime.python.string_ascii_data : 40;
		struct interpreted_place place;

		assert_walk(target, STOP_WHOLE, DEPTH);
		put_bytes(target, at.names[0] + text, "g", 1);
		target_walk(target);
		assert_true(definitions_find(&target->definitions, target->frames.items[0].key, 0,
					     &place));
		assert_string_equal(place.name, "g0");
		assert_int_equal(target->counters.definitions, DEPTH + 1);
		target_destroy(target);
	}
}

TEST(a_definition_that_found_no_room_comes_again)
{
	for (size_t room = 0; room < 4UL * DEPTH; room++) {
		struct places at;
		struct target *target = python_create(11, &at);

		target->piece_room = room;
		assert_int_equal(target_walk(target), STOP_WHOLE);
		assert_int_equal(target->counters.definitions, room / 4);
		target->piece_room = SIZE_MAX;
		assert_walk(target, STOP_WHOLE, DEPTH);
		assert_int_equal(target->counters.definitions, DEPTH);
		target_destroy(target);
	}
}

TEST(what_could_not_be_read_is_defined_again)
{
	for (uint32_t minor = 9; minor <= 13; minor++) {
		for (size_t i = 0; i < DEPTH; i++) {
			struct places at;
			struct target *target =
				minor < 13 ? python_create(minor, &at) : ruby_create(4, &at);

			target->absent = at.lines[i] + (minor < 13 ? 32 : 0);
			assert_int_equal(target_walk(target), STOP_WHOLE);
			target->absent = 0;
			assert_walk(target, STOP_WHOLE, DEPTH);
			target_destroy(target);
		}
	}
}

TEST(a_flood_of_definitions_spares_those_that_samples_wait_for)
{
	struct places at;
	struct target *target = python_create(11, &at);
	struct interpreted_place place;
	uint64_t key;

	assert_walk(target, STOP_WHOLE, DEPTH);
	key = target->frames.items[0].key;
	target->definitions.memory_limit = 4 * KIB;
	for (size_t i = 0; i < 1000; i++) {
		target->walk.seed++;
		target_walk(target);
	}
	assert_true(definitions_find(&target->definitions, key, 0, &place));
	assert_true(interner_count(&target->definitions.newer.keys) < 100);
	target->definitions.has_rotated = false;
	target->walk.seed++;
	assert_walk(target, STOP_WHOLE, DEPTH);
	assert_int_equal(target->counters.definition_resets, 2);
	target_destroy(target);
}

TEST(only_definitions_that_are_met_again_outlast_two_lives)
{
	struct places at;
	struct target *target = python_create(11, &at);
	struct interpreted_place place;
	uint64_t gone, now = SECOND;

	assert_walk(target, STOP_WHOLE, DEPTH);
	gone = target->frames.items[0].key;
	target->walk.seed++;
	for (int lives = 0; lives < 4; lives++, now += 5 * MINUTE) {
		definitions_periodic(&target->definitions, now);
		definitions_periodic(&target->definitions, now + SECOND);
		assert_int_equal(definitions_find(&target->definitions, gone, 0, &place),
				 lives < 2);
		assert_walk(target, STOP_WHOLE, DEPTH);
		assert_true(definitions_find(&target->definitions, target->frames.items[0].key, 0,
					     &place));
	}
	assert_int_equal(target->counters.definition_resets, 0);
	target_destroy(target);
}

TEST(corrupt_ruby_ends_one_stack)
{
	for (uint32_t version = 0; version < RUBY_VERSIONS; version++) {
		struct places at;
		struct target *target = ruby_create(version, &at);
		const struct ruby_layout *layout = &target->walk.runtime.ruby;
		const struct {
			uint64_t address, word, depth;
		} damages[] = {
			{ at.frames[2] + layout->frame_scope, WILD, 2 },
			{ at.frames[2] + layout->frame_code, WILD, 2 },
			{ at.frames[2] + layout->frame_code, at.names[0], 2 },
			{ at.codes[3] + layout->body_label, at.codes[3], 3 },
			{ at.codes[3] + layout->body_path, WILD, 3 },
			{ at.codes[3] + layout->body_line_count, UINT32_MAX, 3 },
			{ at.names[1] + CRUBY_STRING_LENGTH, 1UL << 62, 1 },
			{ at.names[1] + CRUBY_STRING_POINTER, WILD, 1 },
			{ at.thread + layout->context_frame, at.frames[0] + 8, 0 },
		};
		uint64_t scope;

		assert_walk(target, STOP_WHOLE, DEPTH);
		for (size_t i = 0; i < ARRAY_SIZE(damages); i++)
			assert_damage(target, damages[i].address, damages[i].word, STOP_INTERPRETER,
				      damages[i].depth);

		/* A block whose outer scope is itself has no method, and no other harm is done. */
		target_read(&scope, 8, at.frames[1] + layout->frame_scope);
		put(target, scope, CRUBY_FRAME_METHOD);
		assert_damage(target, scope - 8, scope, STOP_WHOLE, DEPTH);
		target_destroy(target);
	}
}

TEST(frames_that_are_each_costly_end_the_walk_early)
{
	struct places at;
	struct target *target = ruby_create(0, &at);
	const struct ruby_layout *layout = &target->walk.runtime.ruby;
	uint64_t size = 4000UL * layout->frame_size, stack = allocate(target, size);
	uint64_t scope = allocate(target, 24) + 16, code;

	current_target = target;
	target_read(&code, 8, at.frames[0] + layout->frame_code);
	put(target, scope, CRUBY_FRAME_METHOD);
	put(target, scope - 8, scope);
	for (uint64_t frame = stack; frame < stack + size; frame += layout->frame_size) {
		put(target, frame + layout->frame_code, code);
		put(target, frame + layout->frame_scope, scope);
	}
	put(target, at.thread + layout->context_stack, stack - 8);
	put(target, at.thread + layout->context_stack_size, size / 8 + 1);
	put(target, at.thread + layout->context_frame, stack);
	assert_int_equal(target_walk(target), STOP_TOO_DEEP);
	assert_true(target->reads <= READ_BUDGET);
	target_destroy(target);
}

TEST(random_damage_never_makes_a_walk_long)
{
	uint64_t seed = 7;

	for (size_t round = 0; round < 450; round++) {
		struct places at;
		struct target *target = round % 9 < 4 ? python_create(9 + round % 9, &at) :
							ruby_create(round % 9 - 4, &at);
		uint64_t words = target->memory.count / 8;

		for (size_t i = 0; i < 100; i++) {
			uint64_t choices[] = { TARGET_START + 8 * random_below(&seed, words), WILD,
					       random_below(&seed, 1UL << 40), UINT64_MAX, 0 };

			put(target, TARGET_START + 8 * random_below(&seed, words),
			    choices[random_below(&seed, ARRAY_SIZE(choices))]);
			target_walk(target);
			assert_true(target->reads <= READ_BUDGET);
			assert_true(target->end.depth <= target->frames.count);
		}
		target_destroy(target);
	}
}

RUN_TESTS(T(corrupt_python_ends_one_stack), T(no_frame_of_a_cycle_is_shown_twice),
	  T(a_cycle_of_threads_ends_the_search),
	  T(a_lent_state_belongs_to_the_thread_whose_stack_it_is_on),
	  T(a_ruby_function_is_read_once_in_a_walk),
	  T(a_new_function_at_an_old_address_has_its_own_name),
	  T(a_definition_that_found_no_room_comes_again),
	  T(what_could_not_be_read_is_defined_again),
	  T(a_flood_of_definitions_spares_those_that_samples_wait_for),
	  T(only_definitions_that_are_met_again_outlast_two_lives), T(corrupt_ruby_ends_one_stack),
	  T(frames_that_are_each_costly_end_the_walk_early),
	  T(random_damage_never_makes_a_walk_long))
