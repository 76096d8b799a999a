/* The encodings are those of the Arm Architecture Reference Manual, chapter C4. */
#include "symbolize/runtimes/machine.h"

uint64_t machine_call_target(struct cursor code, uint64_t address)
{
	uint32_t word = cursor_u32(&code);

	return word >> 26 == 0x25 ? address + 4L * ((int32_t)(word << 6) >> 6) : 0;
}

bool machine_read_nested_bit(struct cursor function, struct nested_bit *ret)
{
	struct nested_bit found = {};

	for (uint32_t word; word = cursor_u32(&function), !function.failed;) {
		uint32_t low = word >> 16 & 63, high = word >> 10 & 63;

		if ((word & 0x3fc00000) == 0x39400000) { /* ldr, of any size */
			found.pointer = found.flags;
			found.flags = (uint64_t)(word >> 10 & 0xfff) << (word >> 30);
		} else if ((word & 0x7f800000) == 0x53000000 &&
			   low == high) { /* ubfx, of one bit */
			found.bit = low;
			*ret = found;
			return true;
		}
	}
	return false;
}
