#include "tests/support/elf_writer.h"

#include <dwarf.h>
#include <elf.h>

#include "base/macros.h"
#include "bpf/abi/arch.h"

#define APPEND(buffer, type, value) buffer_append(buffer, &(type){ value }, sizeof(type))

void elf_writer_deinit(struct elf_writer *writer)
{
	vector_free(&writer->text);
	vector_free(&writer->frames);
	vector_free(&writer->symbols);
	vector_free(&writer->strings);
	vector_free(&writer->image);
}

void elf_writer_add_function(struct elf_writer *writer, uint64_t start, uint64_t size,
			     const uint8_t *program, size_t program_size)
{
	/* Version 1, no augmentation, alignments 1 and -8. */
	static const uint8_t common[] = {
		1, 0, 1, 0x78, ARCH_LR, DW_CFA_def_cfa, ARCH_SP, 8, DW_CFA_offset | ARCH_LR, 1
	};
	struct buffer *frames = &writer->frames;

	if (!frames->count) {
		APPEND(frames, uint32_t, 4 + sizeof(common));
		APPEND(frames, uint32_t, writer->in_debug_frame ? UINT32_MAX : 0);
		buffer_append(frames, common, sizeof(common));
	}
	APPEND(frames, uint32_t, 20 + program_size);
	APPEND(frames, uint32_t, writer->in_debug_frame ? 0 : frames->count);
	APPEND(frames, uint64_t, TEXT_ADDRESS + start);
	APPEND(frames, uint64_t, size);
	buffer_append(frames, program, program_size);
}

void elf_writer_add_symbol(struct elf_writer *writer, const char *name, uint64_t start,
			   uint64_t size, int binding)
{
	if (!writer->symbols.count) {
		APPEND(&writer->symbols, Elf64_Sym, );
		vector_push(&writer->strings, 0);
	}
	buffer_append(&writer->symbols,
		      &(Elf64_Sym){ writer->strings.count, ELF64_ST_INFO(binding, STT_FUNC), 0, 1,
				    TEXT_ADDRESS + start, size },
		      sizeof(Elf64_Sym));
	buffer_append(&writer->strings, name, strlen(name) + 1);
}

static void pad(struct buffer *image, size_t alignment)
{
	do
		vector_push(image, 0);
	while (image->count % alignment);
}

static Elf64_Shdr section_add(struct buffer *image, uint32_t name, uint32_t type, const void *data,
			      size_t size)
{
	Elf64_Shdr header = {
		.sh_name = name, .sh_type = type, .sh_offset = image->count, .sh_size = size
	};

	buffer_append(image, data, size);
	pad(image, 8);
	return header;
}

void elf_writer_finish(struct elf_writer *writer)
{
	static const char names[] = "\0.text\0.eh_frame\0.debug_frame\0.symtab\0.strtab";
	const Elf64_Phdr segment = { PT_LOAD, PF_R | PF_X, TEXT_OFFSET, TEXT_ADDRESS,
				     0,	      TEXT_SIZE,   TEXT_SIZE,	0 };
	Elf64_Ehdr header = { .e_ident = { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB,
					   EV_CURRENT },
			      .e_type = ET_DYN,
			      .e_machine = ARCH_HAS_LINK_REGISTER ? EM_AARCH64 : EM_X86_64,
			      .e_version = EV_CURRENT,
			      .e_phoff = sizeof(header),
			      .e_ehsize = sizeof(header),
			      .e_phentsize = sizeof(segment),
			      .e_phnum = 1,
			      .e_shentsize = sizeof(Elf64_Shdr),
			      .e_shnum = 6,
			      .e_shstrndx = 5 };
	struct buffer *image = &writer->image;
	Elf64_Shdr sections[6] = {};

	pad(image, TEXT_OFFSET);
	pad(&writer->text, TEXT_SIZE);
	sections[1] = section_add(image, 1, SHT_PROGBITS, writer->text.items, TEXT_SIZE);
	sections[1].sh_addr = TEXT_ADDRESS;
	sections[2] = section_add(image, writer->in_debug_frame ? 17 : 7, SHT_PROGBITS,
				  writer->frames.items, writer->frames.count);
	sections[3] =
		section_add(image, 30, SHT_SYMTAB, writer->symbols.items, writer->symbols.count);
	sections[3].sh_link = 4;
	sections[3].sh_entsize = sizeof(Elf64_Sym);
	sections[4] =
		section_add(image, 38, SHT_STRTAB, writer->strings.items, writer->strings.count);
	sections[5] = section_add(image, 38, SHT_STRTAB, names, sizeof(names));
	header.e_shoff = image->count;
	buffer_append(image, sections, sizeof(sections));
	memcpy(image->items, &header, sizeof(header));
	memcpy(image->items + sizeof(header), &segment, sizeof(segment));
}
