#include "symbolize/names/plt.h"

#define ENDBR64 0xfa1e0ff3
#define PREFIX_BND 0xf2
#define PUSH_IMMEDIATE 0x68
#define JUMP_THROUGH_RIP 0x25ff
#define TWO_BYTE_NOP 0x9066

/* Stubs take 16 bytes, or 8 if they hold nothing but the jump. */
static uint64_t stub_size(struct cursor code)
{
	cursor_bytes(&code, 6);
	return cursor_uint(&code, 2) == TWO_BYTE_NOP ? 8 : 16;
}

bool plt_stub_find(const struct elf_section *plt, uint64_t address, struct plt_stub *ret)
{
	uint64_t size = plt->entry_size == 8 ? 8 : stub_size(plt->data);
	uint64_t start = (address - plt->address) / size * size;
	struct cursor code = cursor_at(plt->data, start), ahead = code;
	uint8_t opcode;
	int64_t distance;

	*ret = (struct plt_stub){ .start = plt->address + start,
				  .end = plt->address + start + size };
	if (cursor_u32(&ahead) == ENDBR64)
		code = ahead;
	opcode = cursor_u8(&code);
	if (opcode == PUSH_IMMEDIATE) {
		ret->index = cursor_u32(&code);
		return !code.failed;
	}
	if (opcode == PREFIX_BND)
		opcode = cursor_u8(&code);
	if ((opcode | cursor_u8(&code) << 8) != JUMP_THROUGH_RIP)
		return false;
	distance = cursor_int(&code, 4);
	ret->slot = plt->address + (code.position - plt->data.position) + distance;
	return !code.failed;
}
