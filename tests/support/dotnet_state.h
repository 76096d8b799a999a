/* Builds the memory of a .NET process: a map of code, a heap of the JIT's, and a precompiled file.
 */
#pragma once

#include "tests/support/walked.h"

/* All code is in one chunk of the map. */
#define MADE_RUNTIME_CODE 0x11000UL
#define MADE_HEAP 0x12000UL
#define MADE_IMAGE 0x13000UL
#define MADE_STACK 0x14000UL
#define MADE_DATA 0x15000UL
#define MADE_END 0x1c000UL

#define MADE_PRICE (MADE_HEAP + 0x48) /* compiled, with a frame pointer; 0x400 bytes */
#define MADE_LEAF (MADE_HEAP + 0x500) /* dynamic, without a frame */
#define MADE_STUB (MADE_HEAP + 0x600)
#define MADE_TOTAL (MADE_IMAGE + 0x100) /* precompiled, without a frame pointer */
#define MADE_HANDLER (MADE_IMAGE + 0x140)

/* Both have their call 0x20 bytes in. */
#define MADE_RETURN 0x25
#define MADE_PRICE_EPILOGUE 0x3f0

struct made_dotnet {
	struct target *target;
	uint64_t free;
	uint64_t module, nibbles, functions, thread;
};

static inline void made_bytes(struct made_dotnet *made, uint64_t address, const void *bytes,
			      size_t size)
{
	memcpy(made->target->memory.items + (address - TARGET_START), bytes, size);
}

#define made_text(made, address, text) made_bytes(made, address, text, sizeof(text) - 1)
#define made_words(made, address, ...) \
	made_bytes(made, address, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))
#define made_halves(made, address, ...) \
	made_bytes(made, address, (uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ }))

static inline uint64_t made_take(struct made_dotnet *made, size_t size)
{
	made->free += size;
	return made->free - size;
}

/* Returns a MethodDesc for a row of the module's methods. */
static inline uint64_t made_method(struct made_dotnet *made, uint64_t row)
{
	uint64_t type = made_take(made, 64), chunk = made_take(made, 64);

	made_words(made, type + DOTNET_TYPE_MODULE, made->module);
	made_words(made, chunk, type, 0, row >> 12 << 16, 0, 0, (row & 0xfff) | 2 << 16);
	return chunk + DOTNET_CHUNK_SIZE + 16;
}

/* Enters code into the heap. Without a @method it is a stub. */
static inline void made_compile(struct made_dotnet *made, uint64_t start, uint32_t size,
				uint64_t method, uint64_t unwind_info)
{
	uint64_t header = made_take(made, 48), offset = start - MADE_HEAP;

	made_words(made, start - 8, method ? header : 2);
	made_words(made, header + DOTNET_HEADER_METHOD, method);
	made_halves(made, header + DOTNET_HEADER_FUNCTION_COUNT, 1, offset, offset + size,
		    unwind_info - MADE_HEAP);
	made_halves(made, made->nibbles + offset / 256 * 4,
		    (offset % 32 / 4 + 1) << (28 - offset / 32 % 8 * 4));
}

static inline void made_heap_fill(struct made_dotnet *made)
{
	uint64_t dynamic = made_take(made, 64);

	/* push rbp; push rbx; sub rsp, 0x18; lea rbp, [rsp + 0x20] */
	made_text(made, MADE_PRICE, "\x55\x53\x48\x83\xec\x18\x48\x8d\x6c\x24\x20");
	made_text(made, MADE_PRICE + MADE_RETURN - 5, "\xe8");
	/* add rsp, 0x18; pop rbx; pop rbp; ret */
	made_text(made, MADE_PRICE + MADE_PRICE_EPILOGUE, "\x48\x83\xc4\x18\x5b\x5d\xc3");
	made_text(made, MADE_PRICE + 0x400, "\x19\x06\x03\x00\x06\x22\x02\x30\x01\x50");
	made_compile(made, MADE_PRICE, 0x400, made_method(made, 0x1234), MADE_PRICE + 0x400);

	made_words(made, dynamic, 7UL << 48, 0, 0, 0, dynamic + 40);
	made_text(made, dynamic + 40, "Leaf");
	made_text(made, MADE_LEAF, "\x31\xc0\xc3\x00\x19");
	made_compile(made, MADE_LEAF, 3, dynamic, MADE_LEAF + 4);
	made_compile(made, MADE_STUB, 16, 0, 0);
}

static inline void made_image_fill(struct made_dotnet *made)
{
	uint64_t info = made_take(made, 112), table = made_take(made, 4UL * 64);
	uint64_t path = made_take(made, 64);

	made_text(made, path, "/\0S\0h\0o\0p\0.\0d\0l\0l\0");
	made_words(made, made->module + 8, path, MADE_IMAGE, info);
	made_halves(made, MADE_IMAGE + 0x3c, 0x40, 0x4550, 0, 77);
	made_words(made, info + DOTNET_PRECOMPILED_COMPOSITE, info);
	made_words(made, info + DOTNET_PRECOMPILED_FUNCTIONS, made->functions, 4, 0, table);
	made_halves(made, made->functions, 0x100, 0x140, 0, 0x140, 0x180, 0, 0x200, 0x210, 0, 0x300,
		    0x310, 0);
	made_words(made, table, 3);
	made_words(made, table + 64 * (1 + (MADE_TOTAL >> 2) % 3), 0, MADE_TOTAL, 0, 0, 0,
		   made_method(made, 7) >> 1);
	/* push r15; sub rsp, 0x10; nop. And push rax; nop. */
	made_text(made, MADE_TOTAL, "\x41\x57\x48\x83\xec\x10\x90");
	made_text(made, MADE_TOTAL + MADE_RETURN - 5, "\xe8");
	made_text(made, MADE_HANDLER, "\x50\x90");
}

/* The levels of the map lie over one another, since only one entry of each is used. */
static inline void made_map_fill(struct made_dotnet *made, uint64_t map)
{
	uint64_t heap = made_take(made, 48), sections = made_take(made, 96);
	uint64_t fragments = made_take(made, 64);

	made_words(made, map, map + 8, map + 16, map + 24, map + 32, fragments | 1);
	made_words(made, fragments, fragments + 32, MADE_HEAP, MADE_IMAGE, sections, 0, MADE_IMAGE,
		   MADE_STACK, sections + 48);
	made_words(made, sections, MADE_HEAP, MADE_IMAGE, 2, 0, 0, heap, MADE_IMAGE, MADE_STACK, 0,
		   0, made->module, 0);
	made_words(made, heap + DOTNET_HEAP_MAP_BASE, MADE_HEAP, made->nibbles);
}

static inline struct made_dotnet made_dotnet_create(void)
{
	struct runtime runtime = {
		.kind = RUNTIME_DOTNET,
		.version = RUNTIME_VERSION(10, 0),
		.root = TARGET_START,
		.code = MADE_RUNTIME_CODE,
		.has_code_map = true,
		.storage = { .slot = TARGET_START + 64, .access = TLS_OFFSET_SLOT, .size = 32 },
		.dotnet = { .text_size = 0x1000,
			    .module_path = { 8 },
			    .module_image = { 16 },
			    .module_precompiled = 24,
			    .precompiled_entries = 104,
			    .dynamic_name = 32,
			    .thread_frame = 8,
			    .call_site = 24 },
	};
	struct made_dotnet made = { .free = MADE_DATA };

	made.target = target_create(runtime);
	made.target->memory = (struct buffer){ .items = xcalloc(1, MADE_END - TARGET_START),
					       .count = MADE_END - TARGET_START };
	made.module = made_take(&made, 64);
	made.nibbles = made_take(&made, 64);
	made.functions = made_take(&made, 48);
	made.thread = made_take(&made, 4096) + 2048;
	made_map_fill(&made, TARGET_START);
	made_heap_fill(&made);
	made_image_fill(&made);
	made.target->walk.thread_pointer = MADE_DATA - 64;
	made_words(&made, runtime.storage.slot, 32);
	made_words(&made, MADE_DATA - 16, made.thread);
	return made;
}

static inline enum stop made_dotnet_walk(struct made_dotnet *made, uint64_t pc, uint64_t sp,
					 uint64_t fp)
{
	struct runtime_walk *walk = &made->target->walk;

	walk->state = (struct unwind_state){ .pc = pc, .known = ALL_REGISTERS };
	walk->stack_pointer = walk->state.registers[ARCH_SP] = sp;
	walk->state.registers[ARCH_FP] = fp;
	return target_walk(made->target);
}

/*
 * Native code has called Total, which has called Price. Price's return address is at MADE_SLOT, and
 * its caller's frame pointer is MADE_NATIVE_FP.
 */
#define MADE_SLOT (MADE_STACK + 0x800)
#define MADE_NATIVE_FP (MADE_SLOT + 0x100)

static inline void made_stack_fill(struct made_dotnet *made)
{
	made_words(made, MADE_SLOT - 8, MADE_NATIVE_FP, MADE_TOTAL + MADE_RETURN, 0, 0, 0,
		   MADE_RUNTIME_CODE + 8);
	made_words(made, MADE_SLOT - 48, MADE_PRICE + MADE_RETURN);
}
