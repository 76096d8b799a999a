#include "symbolize/runtimes/tls.h"

#include "base/cleanup.h"
#include "bpf/abi/arch.h"

#ifdef ARCH_X86_64
#define RELOCATION_OFFSET R_X86_64_TPOFF64
#define RELOCATION_DESCRIPTOR R_X86_64_TLSDESC
#define RELOCATION_MODULE R_X86_64_DTPMOD64
#else
#define RELOCATION_OFFSET R_AARCH64_TLS_TPREL
#define RELOCATION_DESCRIPTOR R_AARCH64_TLSDESC
#define RELOCATION_MODULE R_AARCH64_TLS_DTPMOD
#endif

static void slots_add(const struct elf_file *file, int64_t table, int64_t size,
		      struct tls_slot_vector *slots)
{
	struct cursor all = elf_memory_at(file, elf_dynamic(file, table));
	struct cursor entries = cursor_slice(&all, elf_dynamic(file, size));
	Elf64_Rela entry;

	for (const uint8_t *bytes; (bytes = cursor_bytes(&entries, sizeof(entry)));) {
		enum tls_access access;
		uint64_t type;

		memcpy(&entry, bytes, sizeof(entry));
		type = ELF64_R_TYPE(entry.r_info);
		access = type == RELOCATION_OFFSET     ? TLS_OFFSET_SLOT :
			 type == RELOCATION_DESCRIPTOR ? TLS_DESCRIPTOR_SLOT :
			 type == RELOCATION_MODULE     ? TLS_MODULE_SLOT :
							 TLS_NONE;
		if (access)
			vector_push(slots, (struct tls_slot){ .access = access,
							      .address = entry.r_offset,
							      .symbol = ELF64_R_SYM(entry.r_info),
							      .addend = entry.r_addend });
	}
}

void tls_slots_list(const struct elf_file *file, struct tls_slot_vector *ret)
{
	slots_add(file, DT_RELA, DT_RELASZ, ret);
	slots_add(file, DT_JMPREL, DT_PLTRELSZ, ret);
}

bool tls_is_for_musl(const struct elf_file *file)
{
	struct cursor strings = elf_memory_at(file, elf_dynamic(file, DT_STRTAB));
	size_t size = MIN(cursor_left(&strings), elf_dynamic(file, DT_STRSZ));

	return size && (memmem(strings.position, size, "\0libc.musl-", strlen("libc.musl-") + 1) ||
			memmem(strings.position, size, "\0libc.so", sizeof("libc.so") + 1));
}

/* The offset of the slot's variable in the file's own block, or UINT64_MAX if it is another's. */
static uint64_t offset_find(const struct elf_file *file, const struct tls_slot *slot)
{
	struct cursor at;
	Elf64_Sym symbol;

	if (!slot->symbol) {
		/* The linker has put the offset after the module's number. */
		at = elf_memory_at(file, slot->address + 8);
		return slot->access == TLS_MODULE_SLOT ? cursor_u64(&at) : slot->addend;
	}
	at = cursor_at(elf_memory_at(file, elf_dynamic(file, DT_SYMTAB)),
		       slot->symbol * sizeof(symbol));
	if (cursor_left(&at) < sizeof(symbol))
		return UINT64_MAX;
	memcpy(&symbol, at.position, sizeof(symbol));
	return symbol.st_shndx == SHN_UNDEF ? UINT64_MAX : symbol.st_value + slot->addend;
}

struct tls_block tls_block_find(const struct elf_file *file)
{
	_cleanup_(vector_freep) struct tls_slot_vector slots = {};
	const GElf_Phdr *segment = elf_segment(file, PT_TLS);
	uint64_t size = segment ? MIN(segment->p_memsz, UINT16_MAX) : 0;

	tls_slots_list(file, &slots);
	vector_foreach(slot, &slots) {
		uint64_t offset = offset_find(file, slot);

		if (offset < size)
			return (struct tls_block){ .slot = slot->address,
						   .access = slot->access,
						   .is_musl = tls_is_for_musl(file),
						   .offset = offset,
						   .size = size };
	}
	return (struct tls_block){};
}
