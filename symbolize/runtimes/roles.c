#include "symbolize/runtimes/roles.h"

#include "symbolize/unwind/instruction.h"

/* V8's builtins take half of this, and the largest real interpreter loop a twentieth. */
#define MAX_LOOP_SIZE (4 * MIB)

const struct cfi_function *function_at(const struct cfi_records *records, uint64_t address)
{
	size_t count = vector_upper_bound(&records->functions, start, address);

	return count && address < records->functions.items[count - 1].end ?
		       &records->functions.items[count - 1] :
		       NULL;
}

bool role_range_add(struct runtime_facts *facts, const struct elf_file *file, uint64_t address,
		    uint64_t end, enum code_role role)
{
	const GElf_Phdr *segment = elf_code_segment(file, address);
	uint64_t start = segment ? address - segment->p_vaddr + segment->p_offset : 0;
	uint64_t size = end - address;

	if (!segment || size > MAX_LOOP_SIZE || start + size > UINT32_MAX ||
	    facts->range_count == MAX_ROLE_RANGES || runtime_facts_role(facts, start) != ROLE_OWN)
		return false;
	facts->ranges[facts->range_count++] =
		(struct role_range){ .start = start, .end = start + size, .role = role };
	return true;
}

void role_give(struct runtime_facts *facts, struct elf_file *file,
	       const struct cfi_records *records, const struct cfi_function *function,
	       enum code_role role)
{
	struct elf_section stubs = elf_section(file, ".plt");
	struct instruction instruction;

	if (!role_range_add(facts, file, function->start, function->end, role))
		return;
	for (uint64_t address = function->start;
	     address < function->end && instruction_at(file, address, &instruction);
	     address += instruction.length) {
		const struct cfi_function *part;

		if (instruction.flow != FLOW_BRANCH && instruction.flow != FLOW_JUMP)
			continue;
		part = function_at(records, instruction.target);
		/* A jump to another function's start is a tail call, and so is one into the PLT. */
		if (part && part != function &&
		    (instruction.flow == FLOW_BRANCH || instruction.target != part->start) &&
		    instruction.target - stubs.address >= cursor_left(&stubs.data))
			role_range_add(facts, file, part->start, part->end, role);
	}
}
