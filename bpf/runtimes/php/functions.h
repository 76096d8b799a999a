/*
 * Gives PHP's functions their keys, and defines them. Include bpf/runtimes/walkers.h instead.
 *
 * PHP frees its functions after each request, and opcache does at each reset, so an address says
 * nothing. A key is a digest of all that the definition holds, and is the same in each process.
 */
#pragma once

#include "bpf/runtimes/walk.h"

/* One read of this size has the whole of most strings. No string is smaller than the second. */
#define PHP_USUAL_STRING_SIZE 128
#define PHP_LEAST_STRING_SIZE 32

/* The first five bytes of a name. */
#define PHP_PREG_PREFIX 0x5f67657270UL /* preg_ */
#define PHP_PREFIX_MASK 0xffffffffffUL

/*
 * opcache keeps functions in shared memory, of which a worker has only the pages that it has
 * touched. BPF cannot read the others.
 */
enum php_load {
	PHP_LOADED,
	PHP_ABSENT,
	PHP_CORRUPT,
};

/* The top bits of a double that counts the seconds up to a year from 1987 to 2242. */
#define PHP_DATE_SHIFT 54
#define PHP_DATE_BITS 0x107UL

/* No definition has this key, so its frames have no name. */
#define PHP_UNNAMED_KEY FIRST_FUNCTION_KEY

INLINE bool php_is_pointer(uint64_t address)
{
	return address % 8 == 0 && address >= TARGET_PAGE_SIZE && !(address >> 56);
}

/*
 * Takes half a word at a time. With a whole word, a change of its top bit could be cancelled by the
 * next word under any seed, and one process could define another's key.
 */
INLINE uint64_t php_digest_mix(uint64_t digest, uint64_t word)
{
	return key_mix(key_mix(digest, (uint32_t)word), word >> 32);
}

INLINE uint64_t php_piece_word(const struct runtime_walk *walk, uint64_t offset)
{
	uint64_t word;

	OPAQUE(offset);
	__builtin_memcpy(
		&word,
		__builtin_assume_aligned(walk->piece.piece.bytes + (offset & (PIECE_SIZE - 8)), 8),
		sizeof(word));
	return word;
}

/* Sets walk->word to the digest of the @length characters of the string in the walk's piece. */
WALKER int php_string_digest(walk_handle handle, uint64_t length)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t digest;

	if (!walk)
		return 0;
	digest = key_mix(walk->host_seed, length);
	for (uint64_t done = 0; done < MAX_PART_CHARACTERS && done < length; done += 8) {
		uint64_t word = php_piece_word(walk, PHP_STRING_TEXT + done);

		if (length - done < 8) {
			digest = php_digest_mix(digest, word << (64 - 8 * (length - done)));
			break;
		}
		digest = php_digest_mix(digest, word);
	}
	walk->word = digest;
	return 0;
}

/*
 * Copies a string, with its head, into the walk's piece. Sets walk->size to the size of that, and
 * walk->word to the digest. Returns an enum php_load.
 */
WALKER int php_string_load(walk_handle handle, uint64_t string)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t taken = TARGET_PAGE_SIZE - string % TARGET_PAGE_SIZE, length, size;

	OPAQUE(taken);
	if (taken > PHP_USUAL_STRING_SIZE)
		taken = PHP_USUAL_STRING_SIZE;
	if (taken < PHP_LEAST_STRING_SIZE)
		taken = PHP_LEAST_STRING_SIZE;
	if (!walk || !php_is_pointer(string))
		return PHP_CORRUPT;
	if (!walk_read(walk, walk->piece.piece.bytes, taken, string))
		return PHP_ABSENT;
	length = php_piece_word(walk, PHP_STRING_LENGTH);
	if ((walk->piece.piece.bytes[PHP_STRING_FLAGS] & PHP_STRING_TYPE_MASK) != PHP_STRING_TYPE ||
	    length > MAX_PLAUSIBLE_LENGTH)
		return PHP_CORRUPT;
	OPAQUE(length);
	if (length > MAX_PART_CHARACTERS)
		length = MAX_PART_CHARACTERS;
	size = walk->size = PHP_STRING_TEXT + length;
	if (size > taken && !walk_read(walk, walk->piece.piece.bytes, size, string))
		return PHP_ABSENT;
	php_string_digest(handle, length);
	return PHP_LOADED;
}

INLINE uint64_t php_cache_index(uint64_t address)
{
	uint64_t index = address * GOLDEN >> 40;

	OPAQUE(index);
	return index;
}

/* Loads the name of the class @owner, or the file's that @owner is. Returns an enum php_load. */
INLINE int php_shared_text_load(walk_handle handle, struct runtime_walk *walk, uint64_t owner,
				bool is_class, struct php_text *ret)
{
	struct php_cached_text *cached =
		&walk->php.texts[php_cache_index(owner + is_class) % PHP_TEXT_CACHE_SIZE];
	int result;

	if (!php_is_pointer(owner))
		return PHP_CORRUPT;
	if (cached->owner != owner + is_class || cached->serial != walk->serial) {
		cached->serial = 0;
		cached->text.string = owner;
		if (is_class && !walk_read(walk, &cached->text.string, 8, owner + PHP_CLASS_NAME))
			return PHP_ABSENT;
		result = php_string_load(handle, cached->text.string);
		if (result)
			return result;
		cached->text.digest = walk->word;
		cached->owner = owner + is_class;
		cached->serial = walk->serial;
	}
	*ret = cached->text;
	return PHP_LOADED;
}

/*
 * For the function in walk->object. Code outside functions has no name, and shows no class. Returns
 * an enum php_load.
 */
WALKER int php_texts_load(walk_handle handle, int is_internal)
{
	struct runtime_walk *walk = walk_of(handle);
	struct php_walk *php;
	uint64_t class;
	int result;

	if (!walk)
		return PHP_CORRUPT;
	php = &walk->php;
	php->name = php->class = php->file = (struct php_text){};
	php->name.string = object_word(walk, PHP_FUNCTION_NAME);
	class = object_word(walk, PHP_FUNCTION_CLASS);
	if (php->name.string) {
		result = php_string_load(handle, php->name.string);
		if (result)
			return result;
		php->name.digest = walk->word;
		php->name_start = php_piece_word(walk, PHP_STRING_TEXT);
		php->name_end =
			(uint8_t)(php_piece_word(walk, walk->size - 1) >> (walk->size - 1) % 8 * 8);
		result = class ? php_shared_text_load(handle, walk, class, true, &php->class) : 0;
		if (result || is_internal)
			return result;
	}
	result = php_shared_text_load(handle, walk,
				      object_word(walk, walk->runtime.php.function_file), false,
				      &php->file);
	/* A name is of use without its file. */
	return result == PHP_ABSENT && php->name.string ? PHP_LOADED : result;
}

/*
 * Sends a string only if it is still the one that the key covers, since the program may be changing
 * it on another CPU. Returns false if it is not.
 */
WALKER int php_part_add(walk_handle handle, uint64_t part, uint64_t string, uint64_t digest)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!string)
		return true;
	if (!walk || walk->is_definition_lost || php_string_load(handle, string) ||
	    walk->word != digest)
		return false;
	walk->piece.piece.part = part;
	walk->piece.piece.detail = 0;
	piece_emit(handle, walk, walk->size);
	return true;
}

/* Sets walk->key from the texts that are loaded. Returns whether the daemon has the definition. */
INLINE bool php_function_define(walk_handle handle, struct runtime_walk *walk)
{
	const struct php_walk *php = &walk->php;
	uint64_t key = key_mix(key_mix(walk->host_seed, RUNTIME_PHP), php->first_line);

	key = key_mix(key_mix(key, php->name.digest), php->class.digest);
	walk->key = key_mix(key, php->file.digest);
	return key_is_defined(handle) ||
	       (php_part_add(handle, PART_NAME, php->name.string, php->name.digest) &&
		php_part_add(handle, PART_OWNER, php->class.string, php->class.digest) &&
		php_part_add(handle, PART_FILE, php->file.string, php->file.digest) &&
		definition_end(handle, php->first_line));
}

/*
 * Tags the request by its process and its start. A function that the cache gives is not defined
 * again, so the tag also changes whenever the daemon has asked for all definitions anew. PHP notes
 * the start only once opcache or the script asks for it.
 */
INLINE void php_request_tag(walk_handle handle, struct runtime_walk *walk)
{
	uint64_t variable = walk->runtime.php.request_time, *ways;
	uint64_t start = variable ? word_at(walk, walk->end.base + variable) : 0;
	struct php_walk *php = &walk->php;

	php->request = walk->serial;
	if (start >> PHP_DATE_SHIFT != PHP_DATE_BITS)
		return;
	if (!php->sentinel || !key_was_sent(walk, php->sentinel)) {
		php->sentinel = key_mix(key_mix(walk->seed, (uint64_t)handle), walk->serial) | 1;
		ways = defined_keys(php->sentinel);
		if (ways)
			ways[KEY_WAYS - 1] = php->sentinel;
	}
	php->request = key_mix(key_mix(walk->seed, start), php->sentinel);
}

/* The two places where the cache may have the function, of which the first is the newer. */
INLINE struct php_function *php_function_ways(struct runtime_walk *walk, uint64_t address)
{
	return walk->php.functions[php_cache_index(address) % PHP_FUNCTION_CACHE_SETS];
}

INLINE bool php_function_is_live(const struct runtime_walk *walk,
				 const struct php_function *function)
{
	return function->life == walk->php.request || function->life == walk->serial;
}

/*
 * For the function in walk->object, whose texts are loaded. A closure has a copy of its function,
 * which lacks the flag during Closure::call() but still has its name in braces.
 */
INLINE bool php_function_lasts(const struct runtime_walk *walk)
{
	uint64_t flags = walk->object_halves[PHP_FUNCTION_FLAGS / 4];

	return walk->php.name.string && walk->php.file.string && walk->php.name_end != '}' &&
	       !(flags >> (walk->runtime.php.closure_bit & 31) & 1);
}

/*
 * Notes the kind and the code of the function in walk->object. The engine has stand-ins: for a
 * missing constructor one without a name, and for an attribute's place one without instructions.
 * A trampoline has the name of a missing method, until its frame becomes that of __call().
 */
INLINE bool php_function_classify(struct runtime_walk *walk, struct php_function *function)
{
	const struct php_layout *layout = &walk->runtime.php;
	uint8_t type = object_byte(walk, PHP_FUNCTION_TYPE);

	if (type == PHP_TYPE_INTERNAL) {
		walk->php.first_line = 0;
		function->start = object_word(walk, layout->function_entry);
		function->kind = object_word(walk, PHP_FUNCTION_NAME) ? PHP_INTERNAL_FUNCTION :
				 function->start		      ? PHP_HIDDEN_FUNCTION :
									PHP_FIBER_START;
		return true;
	}
	walk->php.first_line = object_half(walk, layout->function_first_line);
	function->start = object_word(walk, layout->function_instructions);
	function->instruction_count = object_half(walk, layout->function_instruction_count);
	if (!function->start ||
	    walk->object_halves[PHP_FUNCTION_FLAGS / 4] & PHP_FUNCTION_IS_TRAMPOLINE)
		function->kind = PHP_HIDDEN_FUNCTION;
	else
		function->kind = PHP_USER_FUNCTION;
	return type == PHP_TYPE_USER || type == PHP_TYPE_EVAL;
}

/* An internal function is smaller than others, and may end where its memory does. */
INLINE bool php_function_read(struct runtime_walk *walk, uint64_t address)
{
	uint64_t size = walk->runtime.php.function_first_line + 4UL;

	OPAQUE(size);
	if (size <= OBJECT_SIZE && walk_read(walk, walk->object, size, address))
		return true;
	size = walk->runtime.php.function_entry + 8UL;
	OPAQUE(size);
	return size <= OBJECT_SIZE && walk_read(walk, walk->object, size, address) &&
	       walk->object[PHP_FUNCTION_TYPE] == PHP_TYPE_INTERNAL;
}

/* Puts the function in the first of its ways. Returns false if it is corrupt. */
WALKER int php_function_load(walk_handle handle, uint64_t address)
{
	struct runtime_walk *walk = walk_of(handle);
	struct php_function *function;
	int result = PHP_ABSENT;

	if (!walk || !php_is_pointer(address))
		return false;
	function = php_function_ways(walk, address);
	if (php_function_is_live(walk, function))
		function[1] = function[0];
	*function = (struct php_function){ .key = PHP_UNNAMED_KEY, .kind = PHP_USER_FUNCTION };
	if (php_function_read(walk, address)) {
		if (!php_function_classify(walk, function))
			return false;
		if (function->kind == PHP_USER_FUNCTION || function->kind == PHP_INTERNAL_FUNCTION)
			result = php_texts_load(handle, function->kind == PHP_INTERNAL_FUNCTION);
	}
	if (result == PHP_CORRUPT)
		return false;
	function->address = address;
	function->life = walk->serial;
	if (result == PHP_LOADED) {
		if (php_function_define(handle, walk) && php_function_lasts(walk))
			function->life = walk->php.request;
		function->key = walk->key;
		function->runs_patterns =
			function->kind == PHP_INTERNAL_FUNCTION &&
			(walk->php.name_start & PHP_PREFIX_MASK) == PHP_PREG_PREFIX;
	}
	return true;
}

/* Valid until the next function is found. Returns NULL if it is corrupt. */
INLINE struct php_function *php_function_find(walk_handle handle, struct runtime_walk *walk,
					      uint64_t address)
{
	struct php_function *ways = php_function_ways(walk, address);

	if (ways[0].address == address && php_function_is_live(walk, ways))
		return ways;
	if (ways[1].address == address && php_function_is_live(walk, ways + 1))
		return ways + 1;
	return php_function_load(handle, address) ? ways : NULL;
}
