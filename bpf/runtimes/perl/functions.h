/*
 * Gives Perl's subs their keys, and defines them. Include bpf/runtimes/walkers.h instead.
 *
 * Closures and the code of an eval are freed all the time, so a key is a digest of the names.
 */
#pragma once

#include "bpf/runtimes/perl/interpreter.h"

/* The glob of a file has this much before the file's name. */
#define PERL5_FILE_PREFIX_SIZE 2

/* The name of a frame that is no named sub's, as a word. */
#define PERL5_LABEL(a, b, c, d, e, f, g)                                                  \
	((uint64_t)(a) | (uint64_t)(b) << 8 | (uint64_t)(c) << 16 | (uint64_t)(d) << 24 | \
	 (uint64_t)(e) << 32 | (uint64_t)(f) << 40 | (uint64_t)(g) << 48)
#define PERL5_LABEL_MAIN PERL5_LABEL('(', 'm', 'a', 'i', 'n', ')', 0)
#define PERL5_LABEL_EVAL PERL5_LABEL('(', 'e', 'v', 'a', 'l', ')', 0)
#define PERL5_LABEL_SORT PERL5_LABEL('(', 's', 'o', 'r', 't', ')', 0)
#define PERL5_LABEL_REGEX PERL5_LABEL('(', 'r', 'e', 'g', 'e', 'x', ')')
#define PERL5_LABEL_DEFER PERL5_LABEL('(', 'd', 'e', 'f', 'e', 'r', ')')
#define PERL5_LABEL_UNKNOWN PERL5_LABEL('(', 's', 'u', 'b', ')', 0, 0)

/*
 * Notes what tells the sub from others, short of its names, and in walk->size how many calls of it
 * are running. Returns false if it is no sub.
 */
WALKER int perl_sub_read(walk_handle handle, uint64_t sub)
{
	struct runtime_walk *walk = walk_of(handle);
	struct perl_walk *perl;
	uint32_t type;

	if (!walk)
		return false;
	perl = &walk->perl;
	type = perl_value_read(handle, walk, sub);
	if ((type != PERL5_TYPE_CV && type != PERL5_TYPE_FORMAT) ||
	    !object_read(handle, walk->object_words[PERL5_SV_BODY / 8], PERL5_CV_DEPTH + 4))
		return false;
	perl->sub_flags = walk->object_halves[PERL5_CV_FLAGS / 4];
	perl->sub_start = walk->object_words[PERL5_CV_START / 8];
	perl->sub_name = walk->object_words[PERL5_CV_NAME / 8];
	perl->sub_scope = walk->object_words[PERL5_CV_STASH / 8];
	walk->size = walk->object_halves[PERL5_CV_DEPTH / 4];
	if (perl->sub_name && !(perl->sub_flags & PERL5_CV_IS_NAMED))
		perl->sub_scope = word_at(walk, perl->sub_name + PERL5_SV_VALUE);
	return true;
}

INLINE bool perl_hek_read(struct runtime_walk *walk, uint64_t hek, struct perl_text *ret)
{
	if (!perl_is_pointer(hek) || !walk_read(walk, walk->object, PERL5_HEK_TEXT, hek))
		return false;
	*ret = (struct perl_text){ hek + PERL5_HEK_TEXT,
				   walk->object_halves[PERL5_HEK_LENGTH / 4] };
	return ret->size <= MAX_PLAUSIBLE_LENGTH;
}

/* Reads a glob's body into walk->object. */
INLINE bool perl_glob_read(walk_handle handle, struct runtime_walk *walk, uint64_t glob)
{
	return perl_value_read(handle, walk, glob) == PERL5_TYPE_GV &&
	       object_read(handle, walk->object_words[PERL5_SV_BODY / 8], PERL5_GV_STASH + 8);
}

/* A package that has been deleted has no name. Returns false if the stash is corrupt. */
WALKER int perl_package_find(walk_handle handle, uint64_t stash)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t body, aux, name;

	if (!walk || !stash)
		return true;
	if (perl_value_read(handle, walk, stash) != PERL5_TYPE_HV)
		return false;
	if (!(walk->object_halves[PERL5_SV_FLAGS / 4] & PERL5_HV_HAS_AUX))
		return true;
	body = walk->object_words[PERL5_SV_BODY / 8];
	aux = body + walk->runtime.perl.hash_aux;
	if (aux == body)
		aux = walk->object_words[PERL5_SV_VALUE / 8] +
		      8 * (word_at(walk, body + PERL5_HV_MAX) + 1);
	if (!object_read(handle, aux, PERL5_AUX_NAME_COUNT + 4))
		return false;
	name = walk->object_words[PERL5_AUX_NAME / 8];
	if (name && walk->object_halves[PERL5_AUX_NAME_COUNT / 4])
		name = word_at(walk, name);
	return !name || perl_hek_read(walk, name, &walk->perl.package);
}

/* For the sub that has been read. An assignment to its glob may have given it another name. */
WALKER int perl_names_find(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t name, stash;

	if (!walk)
		return false;
	name = walk->perl.sub_name;
	stash = walk->perl.sub_scope;
	if (!(walk->perl.sub_flags & PERL5_CV_IS_NAMED)) {
		uint64_t effective = stash ? word_at(walk, stash + PERL5_GP_EFFECTIVE_GV) : 0;

		if (!perl_glob_read(handle, walk, effective ?: name))
			return false;
		name = walk->object_words[PERL5_GV_NAME / 8];
		stash = walk->object_words[PERL5_GV_STASH / 8];
	}
	return perl_hek_read(walk, name, &walk->perl.name) &&
	       (walk->perl.sub_flags & PERL5_CV_IS_LEXICAL || perl_package_find(handle, stash));
}

/* Adds to the file's size as far as one read goes. Returns 1 at a zero byte, and -1 on a fault. */
WALKER int perl_file_measure(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t address, size;

	if (!walk)
		return -1;
	address = walk->perl.file.address + walk->perl.file.size;
	size = TARGET_PAGE_SIZE - address % TARGET_PAGE_SIZE;
	OPAQUE(size);
	if (size > OBJECT_SIZE)
		size = OBJECT_SIZE;
	if (!walk_read(walk, walk->object, size, address))
		return -1;
	for (uint64_t i = 0; i < OBJECT_SIZE && i < size; i++) {
		if (!walk->object[i]) {
			walk->perl.file.size += i;
			return 1;
		}
	}
	walk->perl.file.size += size;
	return 0;
}

/* @file is the field of a cop. Returns false if it is corrupt. */
WALKER int perl_file_find(walk_handle handle, uint64_t file)
{
	struct runtime_walk *walk = walk_of(handle);
	struct perl_text *text;
	int result = 0;

	if (!walk || !file)
		return true;
	text = &walk->perl.file;
	if (walk->runtime.perl.is_threaded) {
		text->address = file;
		for (uint32_t i = 0; i <= MAX_PART_CHARACTERS / OBJECT_SIZE && !result; i++)
			result = perl_file_measure(handle);
		return result >= 0;
	}
	if (!perl_glob_read(handle, walk, file) ||
	    !perl_hek_read(walk, walk->object_words[PERL5_GV_NAME / 8], text) ||
	    text->size < PERL5_FILE_PREFIX_SIZE)
		return false;
	text->address += PERL5_FILE_PREFIX_SIZE;
	text->size -= PERL5_FILE_PREFIX_SIZE;
	return true;
}

INLINE bool perl_text_mix(walk_handle handle, struct runtime_walk *walk,
			  const struct perl_text *text)
{
	walk->key = key_mix(walk->key, text->size);
	return text_mix(handle, text->address, text->size);
}

INLINE void perl_name_send(walk_handle handle, struct runtime_walk *walk, uint64_t part,
			   const struct perl_text *text)
{
	if (text->size && walk_read(walk, walk->object, 1, text->address + text->size + 1))
		part_add(handle, part,
			 walk->object[0] & PERL5_HEK_IS_UTF8 ? 0 : PERL5_TEXT_IS_LATIN1,
			 text->address, text->size);
}

/* Sets walk->key from @label, which may be 0, and the texts. Returns false if one is unreadable. */
WALKER int perl_function_define(walk_handle handle, uint64_t label)
{
	struct runtime_walk *walk = walk_of(handle);
	const struct perl_walk *perl;

	if (!walk)
		return false;
	perl = &walk->perl;
	walk->key = key_mix(walk->seed, label);
	if (!perl_text_mix(handle, walk, &perl->name) ||
	    !perl_text_mix(handle, walk, &perl->package) ||
	    !perl_text_mix(handle, walk, &perl->file))
		return false;
	if (key_is_defined(handle))
		return true;
	if (label) {
		walk->piece.piece.part = PART_NAME;
		walk->piece.piece.detail = 0;
		walk->piece.piece.keys[0] = label;
		piece_emit(handle, walk, sizeof(label));
	}
	perl_name_send(handle, walk, PART_NAME, &perl->name);
	perl_name_send(handle, walk, PART_OWNER, &perl->package);
	if (perl->file.size)
		part_add(handle, PART_FILE, 0, perl->file.address, perl->file.size);
	definition_end(handle, 0);
	return true;
}
