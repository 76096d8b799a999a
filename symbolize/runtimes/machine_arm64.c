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

#define SP 31

/* A constructor spills its constants into a frame of at most this size, at a made-up address. */
#define STACK_WORDS 512
#define STACK_START (1UL << 62)

struct known {
	uint64_t value;
	bool is_known;
};

struct machine {
	struct known registers[32];
	struct known stack[STACK_WORDS];
	const struct loaded_words *got;
	struct store_vector *stores;
};

static struct known known_sum(struct known base, int64_t offset)
{
	return (struct known){ .value = base.value + offset, .is_known = base.is_known };
}

/* Outside addresses and sums, register 31 is zero. */
static struct known operand_of(const struct machine *machine, uint32_t number)
{
	return number == SP ? (struct known){ .is_known = true } : machine->registers[number];
}

static void result_set(struct machine *machine, uint32_t number, struct known result)
{
	if (number != SP)
		machine->registers[number] = result;
}

static struct known word_load(const struct machine *machine, struct known address)
{
	uint64_t in_stack = (address.value - STACK_START) / 8;
	uint64_t in_got = (address.value - machine->got->address) / 8;

	if (address.is_known && in_stack < STACK_WORDS)
		return machine->stack[in_stack];
	if (address.is_known && in_got < machine->got->words.count)
		return (struct known){ .value = machine->got->words.items[in_got],
				       .is_known = true };
	return (struct known){};
}

/* A load or a store of one register, of @size bytes. A vector register's value is not followed. */
static void transfer(struct machine *machine, uint32_t word, uint32_t number, struct known address,
		     uint32_t size, bool is_load)
{
	bool is_vector = word >> 26 & 1;
	struct known value = is_vector ? (struct known){} : operand_of(machine, number);

	if (is_load && !is_vector)
		result_set(machine, number,
			   size == 8 ? word_load(machine, address) : (struct known){});
	for (uint32_t at = 0; !is_load && address.is_known && at < size; at += 8) {
		uint64_t in_stack = (address.value + at - STACK_START) / 8;

		if (in_stack < STACK_WORDS)
			machine->stack[in_stack] = size == 8 ? value : (struct known){};
		else
			vector_push(machine->stores, (struct store){ .address = address.value + at,
								     .value = value.value,
								     .size = MIN(size, 8),
								     .is_known = value.is_known });
	}
}

static void pair_transfer(struct machine *machine, uint32_t word)
{
	uint32_t size = 4 << (word >> 26 & 1 ? word >> 30 : word >> 31), mode = word >> 23 & 3;
	struct known *base = &machine->registers[word >> 5 & 31];
	struct known moved = known_sum(*base, (int64_t)((int32_t)(word << 10) >> 25) * size);
	struct known address = mode == 1 ? *base : moved;

	if (mode & 1)
		*base = moved;
	transfer(machine, word, word & 31, address, size, word >> 22 & 1);
	transfer(machine, word, word >> 10 & 31, known_sum(address, size), size, word >> 22 & 1);
}

static void single_transfer(struct machine *machine, uint32_t word)
{
	bool is_quad = (word & 0x04800000) == 0x04800000;
	uint32_t size = is_quad ? 16 : 1U << (word >> 30), mode = word >> 10 & 3;
	struct known *base = &machine->registers[word >> 5 & 31], address;

	if (word >> 24 & 1) {
		address = known_sum(*base, (int64_t)(word >> 10 & 0xfff) * size);
	} else if (word >> 21 & 1) { /* with an index, or atomic */
		struct known index = operand_of(machine, word >> 16 & 31);

		address = known_sum(*base, (int64_t)index.value * (word >> 12 & 1 ? size : 1));
		address.is_known &= index.is_known && mode == 2;
	} else {
		struct known moved = known_sum(*base, (int32_t)(word << 11) >> 23);

		address = mode == 1 ? *base : moved;
		if (mode & 1)
			*base = moved;
	}
	transfer(machine, word, word & 31, address, size, word >> 22 & (is_quad ? 1 : 3));
}

/* What an instruction that is no load, store or branch leaves in its register. */
static struct known result_of(const struct machine *machine, uint32_t word, uint64_t address)
{
	uint64_t constant = (uint64_t)(word >> 5 & 0xffff) << 16 * (word >> 21 & 3);
	struct known old = operand_of(machine, word & 31);

	if ((word & 0x9f000000) == 0x90000000) /* adrp */
		return known_sum(
			(struct known){ .value = address & ~0xfffUL, .is_known = true },
			4096L * (((int32_t)(word << 8) >> 11 & ~3) | (int32_t)(word >> 29 & 3)));
	if ((word & 0x7f800000) == 0x52800000) /* movz */
		return (struct known){ .value = constant, .is_known = true };
	if ((word & 0x7f800000) == 0x72800000) { /* movk */
		old.value = (old.value & ~(0xffffUL << 16 * (word >> 21 & 3))) | constant;
		return old;
	}
	if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
		return operand_of(machine, word >> 16 & 31);
	if ((word & 0xffe0fc00) == 0x8b000000 && operand_of(machine, word >> 16 & 31).is_known)
		return known_sum(operand_of(machine, word >> 5 & 31), /* add, of a register */
				 (int64_t)operand_of(machine, word >> 16 & 31).value);
	return (struct known){};
}

void machine_list_stores(const struct elf_file *file, uint64_t address,
			 const struct loaded_words *got, struct store_vector *ret)
{
	struct machine machine = { .got = got, .stores = ret };
	struct cursor code = elf_memory_at(file, address);

	machine.registers[SP] =
		(struct known){ .value = STACK_START + 8UL * STACK_WORDS, .is_known = true };
	for (size_t count = 0; count < MAX_FOLLOWED_INSTRUCTIONS; count++, address += 4) {
		uint32_t word = cursor_u32(&code);
		int64_t amount = (int64_t)(word >> 10 & 0xfff) << 12 * (word >> 22 & 1);

		/* b, br or ret */
		if (code.failed || word >> 26 == 5 || (word & 0xffbffc1f) == 0xd61f0000)
			return;
		if (word >> 26 == 0x25 || (word & 0xfffffc1f) == 0xd63f0000) /* a call */
			memset(machine.registers, 0, 19 * sizeof(*machine.registers));
		else if ((word & 0x3a000000) == 0x28000000)
			pair_transfer(&machine, word);
		else if ((word & 0x3a000000) == 0x38000000)
			single_transfer(&machine, word);
		else if ((word & 0xbf800000) == 0x91000000) /* add or sub, of a constant */
			machine.registers[word & 31] = known_sum(machine.registers[word >> 5 & 31],
								 word >> 30 & 1 ? -amount : amount);
		else if ((word & 0x1c000000) != 0x14000000 && (word & 0x0e000000) != 0x0e000000)
			result_set(&machine, word & 31, result_of(&machine, word, address));
	}
}
