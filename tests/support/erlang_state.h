/* Builds the memory of a BEAM with one scheduler, for the walker to read on the host. */
#pragma once

#include "tests/support/walked.h"

#define MADE_FUNCTION_SIZE 128UL
#define MADE_FUNCTIONS 3
#define MADE_STACK_WORDS 64UL
#define MADE_NIL 0x3b

/* The code of each function, from its start. It has one line for every 32 bytes. */
#define MADE_BODY 48	  /* four nops, and then it frees two slots and returns */
#define MADE_EPILOGUE 56  /* the ret */
#define MADE_CALL_OF_C 64 /* a return address, after which the stack pointer comes from rbp */
#define MADE_CALL 96	  /* a return address */

struct beam {
	struct target *target;
	uint64_t atoms, atom_count;
	uint64_t header, code, digest;
	uint64_t scheduler, process, registers;
	uint64_t shared; /* code in no module, which takes the stack pointer from the process */
	uint64_t sp;
};

static inline uint64_t beam_allocate(struct beam *beam, size_t size)
{
	struct buffer *memory = &beam->target->memory;
	size_t start = memory->count;

	size += -size % 8;
	vector_reserve(memory, start + size);
	memset(memory->items + start, 0, size);
	memory->count += size;
	return TARGET_START + start;
}

static inline void beam_write(struct beam *beam, uint64_t address, const void *bytes, size_t size)
{
	memcpy(beam->target->memory.items + (address - TARGET_START), bytes, size);
}

static inline void beam_put(struct beam *beam, uint64_t address, uint64_t word)
{
	beam_write(beam, address, &word, sizeof(word));
}

static inline uint64_t beam_atom(struct beam *beam, const char *text)
{
	bool is_binary = beam->target->walk.runtime.erlang.atoms_are_binaries;
	uint64_t atom = beam_allocate(beam, ERLANG_ATOM_TEXT + 8);
	uint64_t bytes = beam_allocate(beam, ERLANG_BINARY_BYTES + strlen(text));

	beam_write(beam, bytes + ERLANG_BINARY_BYTES, text, strlen(text));
	beam_put(beam, atom + ERLANG_ATOM_SIZE, strlen(text));
	beam_put(beam, atom + ERLANG_ATOM_TEXT, bytes + (is_binary ? 6 : ERLANG_BINARY_BYTES));
	beam_put(beam, beam->atoms + 8 * beam->atom_count, atom);
	return beam->atom_count++ << ERLANG_ATOM_SHIFT | ERLANG_ATOM_TAG;
}

/* @text is in Latin-1. */
static inline uint64_t beam_list(struct beam *beam, const char *text)
{
	uint64_t list = MADE_NIL;

	for (size_t i = strlen(text); i--;) {
		uint64_t cell = beam_allocate(beam, 16);

		beam_put(beam, cell, (uint64_t)(uint8_t)text[i] << ERLANG_SMALL_SHIFT | 0xf);
		beam_put(beam, cell + 8, list);
		list = cell | ERLANG_PRIMARY_LIST;
	}
	return list;
}

static inline uint64_t beam_code(const struct beam *beam, size_t function, uint64_t offset)
{
	return beam->code + function * MADE_FUNCTION_SIZE + offset;
}

/* Function N has the arity N, and its lines begin at 10 (N + 1). */
static inline void beam_function_name(struct beam *beam, size_t function, const char *module,
				      const char *name)
{
	const uint64_t names[] = { beam_atom(beam, module), beam_atom(beam, name), function };

	beam_write(beam, beam_code(beam, function, ERLANG_INFO_NAMES), names, sizeof(names));
}

static inline uint64_t beam_lines_make(struct beam *beam)
{
	const size_t each = MADE_FUNCTION_SIZE / 32, count = each * MADE_FUNCTIONS;
	uint64_t lines = beam_allocate(beam, ERLANG_LINES_FUNCTIONS + 8 * (MADE_FUNCTIONS + 1));
	uint64_t items = beam_allocate(beam, 8 * count), locations = beam_allocate(beam, 4 * count);
	uint64_t files = beam_allocate(beam, 8);

	beam_put(beam, files, beam_list(beam, "caf\xe9.erl"));
	beam_put(beam, lines + ERLANG_LINES_FILES, files);
	beam_put(beam, lines + ERLANG_LINES_LOCATION_SIZE, 4);
	beam_put(beam, lines + ERLANG_LINES_LOCATIONS, locations);
	for (size_t i = 0; i <= MADE_FUNCTIONS; i++)
		beam_put(beam, lines + ERLANG_LINES_FUNCTIONS + 8 * i, items + 8 * each * i);
	for (size_t i = 0; i < count; i++) {
		beam_put(beam, items + 8 * i, beam->code + 32 * i);
		beam_write(beam, locations + 4 * i, &(uint32_t){ 10 * (i / each + 1) + i % each },
			   4);
	}
	return lines;
}

static inline void beam_module_make(struct beam *beam)
{
	static const char *const names[MADE_FUNCTIONS] = { "main", "total", "price" };
	struct runtime *runtime = &beam->target->walk.runtime;
	uint64_t functions, modules = beam_allocate(beam, 16);

	beam->header = beam_allocate(beam, runtime->erlang.header_functions);
	functions = beam_allocate(beam, 8UL * (MADE_FUNCTIONS + 1));
	beam->code = beam_allocate(beam, MADE_FUNCTIONS * MADE_FUNCTION_SIZE);
	beam->digest = beam_allocate(beam, 16);
	for (size_t i = 0; i <= MADE_FUNCTIONS; i++)
		beam_put(beam, functions + 8 * i, beam_code(beam, i, 0));
	for (size_t i = 0; i < MADE_FUNCTIONS; i++) {
		beam_function_name(beam, i, "shop", names[i]);
		beam_write(beam, beam_code(beam, i, MADE_BODY),
			   "\x90\x90\x90\x90\x48\x83\xc4\x10\xc3", 9);
		beam_write(beam, beam_code(beam, i, MADE_CALL_OF_C), "\x48\x89\xec\xc3", 4);
	}
	beam_put(beam, beam->header, MADE_FUNCTIONS);
	beam_put(beam, beam->header + ERLANG_HEADER_LINES, beam_lines_make(beam));
	beam_put(beam, beam->header + ERLANG_HEADER_DIGEST, beam->digest);
	beam_put(beam, modules, beam->header);
	beam_put(beam, modules + 8, beam->digest);

	runtime->root = beam_allocate(beam, ERLANG_CODE_INDEXES * ERLANG_RANGES_SIZE);
	runtime->erlang.code_index = beam_allocate(beam, 8);
	beam_put(beam, runtime->erlang.code_index, 1);
	beam_put(beam, runtime->root + ERLANG_RANGES_SIZE, modules);
	beam_put(beam, runtime->root + ERLANG_RANGES_SIZE + 8, 1);
}

static inline void beam_push(struct beam *beam, uint64_t word)
{
	beam->sp -= 8;
	beam_put(beam, beam->sp, word);
	beam_put(beam, beam->process + ERLANG_PROCESS_STACK, beam->sp);
}

/* @function calls another, from a frame with one slot. */
static inline void beam_call(struct beam *beam, size_t function)
{
	beam_push(beam, MADE_NIL);
	beam_push(beam, beam_code(beam, function, MADE_CALL));
}

/* The native walk has stopped at @pc, with the stack pointer @sp. */
static inline void beam_stop_at(struct beam *beam, uint64_t pc, uint64_t sp, bool is_in_call)
{
	struct unwind_state *state = &beam->target->walk.state;

	*state = (struct unwind_state){ .pc = pc - is_in_call,
					.is_in_call = is_in_call,
					.known = ALL_REGISTERS };
	state->registers[ARCH_SP] = sp;
}

/* Its process has only the return address that ends it. */
static inline struct beam beam_create(bool atoms_are_binaries)
{
	const struct erlang_layout layout = { .process_heap = 0xc0,
					      .process_resume = 0xf8,
					      .process_current = 0x1d0,
					      .process_state = 0x270,
					      .header_functions = 0x88,
					      .atoms_are_binaries = atoms_are_binaries };
	struct beam made = { .target = target_create((struct runtime){ .kind = RUNTIME_ERLANG,
								       .erlang = layout }) };
	struct runtime_walk *walk = &made.target->walk;
	struct beam *beam = &made;
	uint64_t heap, segments;

	walk->thread_pointer = beam_allocate(beam, 0x600);
	beam->shared = beam_allocate(beam, 512) + 256;
	beam_write(beam, beam->shared, "\x49\x8b\x65\x58", 4);
	beam->atoms = beam_allocate(beam, 8UL * 16);
	segments = beam_allocate(beam, 8);
	walk->runtime.erlang.atom_segments = beam_allocate(beam, 8);
	beam_put(beam, walk->runtime.erlang.atom_segments, segments);
	beam_put(beam, segments, beam->atoms);
	beam_module_make(beam);

	beam->scheduler = beam_allocate(beam, OBJECT_SIZE);
	beam->process = beam_allocate(beam, 0x380);
	beam->registers = beam_allocate(beam, 1024) + 960;
	heap = beam_allocate(beam, 8 * MADE_STACK_WORDS);
	beam->sp = heap + 8 * MADE_STACK_WORDS;
	/* The stack is read in blocks. */
	beam_allocate(beam, WALK_STACK_BUFFER_SIZE);
	beam_put(beam, walk->thread_pointer + ERLANG_GLIBC_FIRST_VALUE + 64, beam->scheduler);
	beam_put(beam, beam->scheduler + ERLANG_SCHEDULER_THREAD, walk->thread_pointer);
	beam_put(beam, beam->scheduler + ERLANG_SCHEDULER_REGISTERS, beam->registers);
	beam_put(beam, beam->scheduler + ERLANG_SCHEDULER_PROCESS, beam->process);
	beam_put(beam, beam->process + layout.process_heap, heap);
	beam_put(beam, beam->process + layout.process_heap + 8, beam->sp);
	beam_push(beam, beam->shared + 128);
	return made;
}
