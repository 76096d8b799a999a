/* A stub is adrp x16; ldr x17; add x16; br x17, with bti before and autia1716 or nops in it. */
#include "symbolize/names/plt.h"

#define BTI_C 0xd503245f
#define NOP 0xd503201f
#define BR_X17 0xd61f0220
#define LONGEST_STUB 24

static uint32_t word_at(const struct elf_section *plt, uint64_t address)
{
	struct cursor code = cursor_at(plt->data, address - plt->address);

	return cursor_u32(&code);
}

static bool is_adrp_x16(uint32_t word)
{
	return (word & 0x9f00001f) == 0x90000010;
}

bool plt_stub_find(const struct elf_section *plt, uint64_t address, struct plt_stub *ret)
{
	uint64_t at = address & ~3UL, pages;
	uint32_t adrp, load;

	if (word_at(plt, at) == BTI_C)
		at += 4;
	while (!is_adrp_x16(word_at(plt, at)) && at + LONGEST_STUB > address && at >= 4)
		at -= 4;
	adrp = word_at(plt, at);
	load = word_at(plt, at + 4);
	if (!is_adrp_x16(adrp) || (load & 0xffc003ff) != 0xf9400211)
		return false;
	pages = (adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3);
	ret->slot = (at & ~0xfffUL) + (((pages ^ 0x100000) - 0x100000) << 12) +
		    8UL * (load >> 10 & 0xfff);
	ret->start = word_at(plt, at - 4) == BTI_C ? at - 4 : at;
	ret->end = at + (word_at(plt, at + 12) == BR_X17 ? 16 : 20);
	while (ret->end - ret->start < LONGEST_STUB && word_at(plt, ret->end) == NOP)
		ret->end += 4;
	return address < ret->end;
}
