#include "symbolize/unwind/planted_returns.h"

#include "base/macros.h"
#include "bpf/unwind/call_site.h"

/* The routines that switch between fibers take a few hundred bytes. */
#define MAX_SEARCHED_GAP 2048

#define ARM64_NOP 0xd503201f

struct marker {
	struct code_map *map;
	const struct elf_file *file;
	bool is_whole;
	struct code_layer layer;
	uint64_t start; /* of the segment that is being marked */
	struct cursor code;
};

/* The word that ends at @address, with zeros in the place of what lies before @lowest. */
static uint64_t word_before(const struct marker *marker, uint64_t address, uint64_t lowest)
{
	uint64_t word = 0, size = MIN(address - lowest, sizeof(word));

	memcpy((uint8_t *)&word + sizeof(word) - size,
	       marker->code.position + (address - marker->start) - size, size);
	return word;
}

/* Zeros past the segment's end. */
static uint32_t bytes_at(const struct marker *marker, uint64_t address)
{
	struct cursor code = cursor_at(marker->code, address - marker->start);

	return cursor_u32(&code);
}

/* By the first bytes of the nops and traps that tools pad with, since to decode would take long. */
static bool begins_with_padding(const struct marker *marker, uint64_t address)
{
	uint32_t bytes = bytes_at(marker, address);
	uint8_t first = bytes;

	if (ARCH_HAS_LINK_REGISTER)
		return !bytes || bytes == ARM64_NOP;
	return !first || first == 0x66 || first == 0x90 || first == 0xcc ||
	       (uint16_t)bytes == 0x1f0f;
}

/*
 * No called function can expect a value in a register that callees save. A fiber's exit finds the
 * next context there, and begins with "mov %rbx, %rsp" or "mov x0, x19".
 */
static bool takes_saved_register(const struct marker *marker, uint64_t address)
{
	uint32_t bytes = bytes_at(marker, address);

	/* endbr64, or one of arm64's hints: nop, bti. */
	if (ARCH_HAS_LINK_REGISTER ? (bytes & 0xfffff01f) == ARM64_NOP : bytes == 0xfa1e0ff3)
		bytes = bytes_at(marker, address + 4);
	return ARCH_HAS_LINK_REGISTER ? bytes == 0xaa1303e0 : (bytes & 0xffffff) == 0xdc8948;
}

static bool is_fiber_exit(const struct marker *marker, const struct code_range *first)
{
	if (first->start != first->function || first->start == marker->file->header.e_entry)
		return false;
	return rule_stops(code_map_rule(marker->map, first), STOP_WHOLE) ||
	       takes_saved_register(marker, first->start);
}

static void range_end_mark(struct marker *marker, struct code_range range, uint8_t flags)
{
	struct unwind_rule rule = *code_map_rule(marker->map, &range);

	/* Signal handlers return to a function's start, and generated code makes calls by jumps. */
	if (rule.kind > RULE_CFA_INDEXED || rule_is_unread(&rule) ||
	    range.end - range.start < CALL_SITE_ALIGNMENT ||
	    call_may_end(word_before(marker, range.end, marker->start)))
		return;
	rule.flags |= flags;
	range.start = range.end - CALL_SITE_ALIGNMENT;
	code_layer_add(marker->map, &marker->layer, range, rule);
}

static void gap_part_mark(struct marker *marker, uint64_t start, uint64_t end, uint8_t flags)
{
	if (start < end)
		code_layer_add(marker->map, &marker->layer,
			       (struct code_range){
				       .start = start, .end = end, .source = RULES_FROM_CODE },
			       (struct unwind_rule){ .flags = flags });
}

/*
 * Most gaps are padding, which is marked whole and so needs no more rows than it has. No call that
 * ends in @gap begins before @lowest.
 */
static void gap_mark(struct marker *marker, struct range gap, uint64_t lowest, uint8_t last_flags)
{
	uint64_t last = gap.end - CALL_SITE_ALIGNMENT;
	uint64_t from = range_length(gap) > MAX_SEARCHED_GAP ? last : gap.first;

	if (range_length(gap) < CALL_SITE_ALIGNMENT)
		return;
	for (uint64_t at = from; at <= last; at += CALL_SITE_ALIGNMENT) {
		if (!call_may_end(word_before(marker, at + CALL_SITE_ALIGNMENT, lowest)))
			continue;
		gap_part_mark(marker, from, at, RULE_NO_CALL);
		from = at + CALL_SITE_ALIGNMENT;
	}
	gap_part_mark(marker, from, last, RULE_NO_CALL);
	gap_part_mark(marker, MAX(from, last), gap.end, last_flags);
}

/* The flags for the code that ends where @next begins. */
static uint8_t flags_before(const struct marker *marker, const struct code_range *next)
{
	return RULE_NO_CALL | (is_fiber_exit(marker, next) ? RULE_BEFORE_FIBER_EXIT : 0);
}

/* Marks @range, and what lies between it and @next, which is at most at the segment's end. */
static void range_mark(struct marker *marker, const struct code_range *range,
		       const struct code_range *next)
{
	bool has_gap = range->end < next->start;

	/* Go plants return addresses inside its functions, which have rules for that. */
	if (range->source == RULES_FROM_GO || next->source == RULES_FROM_GO)
		return;
	if (rule_stops(code_map_rule(marker->map, range), STOP_NONE))
		gap_mark(marker, (struct range){ range->start, range->end }, marker->start,
			 has_gap ? RULE_NO_CALL : flags_before(marker, next));
	else if (!has_gap && next->function == next->start)
		range_end_mark(marker, *range, flags_before(marker, next));
	else if ((has_gap || !next->function) && !begins_with_padding(marker, range->end))
		range_end_mark(marker, *range, RULE_NO_CALL);
	if (has_gap && marker->is_whole)
		gap_mark(marker, (struct range){ range->end, next->start }, range->end,
			 flags_before(marker, next));
}

static void segment_mark(struct marker *marker, const GElf_Phdr *segment)
{
	const struct code_layer *ranges = &marker->map->ranges;
	struct code_range beyond = {};

	marker->start = segment->p_vaddr;
	marker->code = elf_memory_at(marker->file, marker->start);
	beyond.start = marker->start + MIN(cursor_left(&marker->code), segment->p_filesz);
	for (size_t i = vector_upper_bound(ranges, end, marker->start);
	     i < ranges->count && ranges->items[i].end <= beyond.start; i++) {
		const struct code_range *range = &ranges->items[i];
		bool is_last = i + 1 == ranges->count || range[1].start >= beyond.start;

		if (range->start >= marker->start)
			range_mark(marker, range, is_last ? &beyond : range + 1);
	}
}

void planted_returns_mark(struct code_map *map, const struct elf_file *file, bool is_whole)
{
	struct marker marker = { .map = map, .file = file, .is_whole = is_whole };

	vector_foreach(segment, &file->code)
		segment_mark(&marker, segment);
	code_map_merge(map, &marker.layer, LAYER_ABOVE);
}
