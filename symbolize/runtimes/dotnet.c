/* Recognises CoreCLR, the runtime of .NET. From .NET 10 the file describes its own structures. */
#include <jansson.h>
#include <limits.h>
#include <stdio.h>

#include "base/text.h"
#include "symbolize/runtimes/recognise.h"
#include "symbolize/runtimes/tls.h"
#include "symbolize/runtimes/variables.h"

#define VERSION_MARK "@(#)Version "

#define DESCRIPTOR_MAGIC "DNCCDAC"
#define DESCRIPTOR_TEXT_SIZE 12
#define DESCRIPTOR_TEXT 16
#define DESCRIPTOR_POINTERS 32
#define MAX_DESCRIPTOR_SIZE MIB

/* .NET 8 describes nothing but where its variables are. The map of code is the first of them. */
static const struct dotnet_layout layout_of_8 = {
	.is_root_indirect = true,
	.has_module_slot = true,
	.module_path = { 272, 8, 16 },
	.module_image = { 272, 8, 120, 8 },
	.module_precompiled = 1152,
	.precompiled_entries = 448,
	.dynamic_name = 24,
	.patchpoint_size = 32,
	.patchpoint_locals = 8,
	.thread_frame = 16,
	.call_site = 32,
};

/* What the walker takes as fixed. "!" is a type's size. */
static const struct {
	const char *type, *field;
	uint16_t offset;
} fixed[] = {
	{ "RangeSectionMap", "TopLevelData", 0 },
	{ "RangeSectionFragment", "Next", 0 },
	{ "RangeSectionFragment", "RangeBegin", DOTNET_FRAGMENT_START },
	{ "RangeSectionFragment", "RangeEndOpen", DOTNET_FRAGMENT_END },
	{ "RangeSectionFragment", "RangeSection", DOTNET_FRAGMENT_SECTION },
	{ "RangeSection", "RangeBegin", 0 },
	{ "RangeSection", "Flags", DOTNET_SECTION_FLAGS },
	{ "RangeSection", "R2RModule", DOTNET_SECTION_MODULE },
	{ "RangeSection", "HeapList", DOTNET_SECTION_HEAP },
	{ "CodeHeapListNode", "MapBase", DOTNET_HEAP_MAP_BASE },
	{ "CodeHeapListNode", "HeaderMap", DOTNET_HEAP_MAP },
	{ "RealCodeHeader", "MethodDesc", DOTNET_HEADER_METHOD },
	{ "RealCodeHeader", "NumUnwindInfos", DOTNET_HEADER_FUNCTION_COUNT },
	{ "RealCodeHeader", "UnwindInfos", DOTNET_HEADER_FUNCTIONS },
	{ "RuntimeFunction", "!", DOTNET_FUNCTION_SIZE },
	{ "ReadyToRunInfo", "CompositeInfo", DOTNET_PRECOMPILED_COMPOSITE },
	{ "ReadyToRunInfo", "RuntimeFunctions", DOTNET_PRECOMPILED_FUNCTIONS },
	{ "ReadyToRunInfo", "NumRuntimeFunctions", DOTNET_PRECOMPILED_FUNCTION_COUNT },
	{ "MethodDesc", "Flags3AndTokenRemainder", 0 },
	{ "MethodDesc", "ChunkIndex", DOTNET_METHOD_CHUNK_INDEX },
	{ "MethodDesc", "Flags", DOTNET_METHOD_FLAGS },
	{ "MethodDescChunk", "MethodTable", 0 },
	{ "MethodDescChunk", "FlagsAndTokenRange", DOTNET_CHUNK_TOKENS },
	{ "MethodDescChunk", "!", DOTNET_CHUNK_SIZE },
	{ "MethodTable", "Module", DOTNET_TYPE_MODULE },
	{ "Frame", "Next", DOTNET_TRANSITION_NEXT },
	{ "FramedMethodFrame", "TransitionBlockPtr", DOTNET_TRANSITION_BLOCK },
	{ "TransitionBlock", "ReturnAddress", DOTNET_BLOCK_RETURN },
};

struct descriptor {
	const json_t *types;
	bool has_failed;
};

/* A field is its offset, or a list of that and its type. */
static uint16_t offset_get(struct descriptor *descriptor, const char *type, const char *field)
{
	const json_t *value = json_object_get(json_object_get(descriptor->types, type), field);

	value = json_array_get(value, 0) ?: value;
	descriptor->has_failed |=
		!json_is_integer(value) || (uint64_t)json_integer_value(value) > INT16_MAX;
	return json_integer_value(value);
}

static bool layout_learn(const json_t *types, struct dotnet_layout *ret)
{
	struct descriptor from = { .types = types };

	*ret = (struct dotnet_layout){
		.module_path = { offset_get(&from, "Module", "Path") },
		.module_image = { offset_get(&from, "Module", "Base") },
		.module_precompiled = offset_get(&from, "Module", "ReadyToRunInfo"),
		.precompiled_entries =
			offset_get(&from, "ReadyToRunInfo", "EntryPointToMethodDescMap") +
			offset_get(&from, "HashMap", "Buckets"),
		.dynamic_name = offset_get(&from, "DynamicMethodDesc", "MethodName"),
		.patchpoint_size = 40,
		.patchpoint_locals = 16,
		.handler_fp = 8,
		.thread_frame = offset_get(&from, "Thread", "Frame"),
		.call_site = offset_get(&from, "InlinedCallFrame", "CallSiteSP"),
	};
	for (size_t i = 0; i < ARRAY_SIZE(fixed); i++)
		if (offset_get(&from, fixed[i].type, fixed[i].field) != fixed[i].offset)
			return false;
	return !from.has_failed;
}

static bool descriptor_read(const struct elf_file *file, struct runtime *runtime)
{
	uint64_t address = elf_variable(file, "DotNetRuntimeContractDescriptor").address;
	struct cursor head = elf_memory_at(file, address);
	struct cursor text = elf_memory_at(file, elf_pointer_at(file, address + DESCRIPTOR_TEXT));
	struct cursor size = cursor_at(head, DESCRIPTOR_TEXT_SIZE);
	const json_t *index;
	json_t *all;
	bool is_known;

	text = cursor_slice(&text, cursor_u32(&size));
	if (!address || !text_equal(cursor_string(&head), DESCRIPTOR_MAGIC) || text.failed ||
	    cursor_left(&text) > MAX_DESCRIPTOR_SIZE)
		return false;
	/* Without a seed, the first object would open a device, which the sandbox refuses. */
	json_object_seed(1);
	all = json_loadb((const char *)text.position, cursor_left(&text), JSON_DISABLE_EOF_CHECK,
			 NULL);
	/* A variable is [[its index among the pointers], its type]. */
	index = json_object_get(json_object_get(all, "globals"),
				"ExecutionManagerCodeRangeMapAddress");
	index = json_array_get(json_array_get(index, 0), 0);
	runtime->root = elf_pointer_at(file, elf_pointer_at(file, address + DESCRIPTOR_POINTERS) +
						     8 * (uint64_t)json_integer_value(index));
	is_known = index && runtime->root &&
		   layout_learn(json_object_get(all, "types"), &runtime->dotnet);
	json_decref(all);
	return is_known;
}

/* The file has its version as "8.0.1525.16413", of which the first two parts are the release. */
static uint32_t version_find(const struct elf_file *file, struct runtime_facts *facts)
{
	struct cursor text = file->image;
	const uint8_t *mark =
		memmem(text.position, cursor_left(&text), VERSION_MARK, strlen(VERSION_MARK));
	unsigned long major, minor;
	char *end;

	if (!mark)
		return 0;
	text = cursor_at(text, mark - text.position + strlen(VERSION_MARK));
	major = strtoul(cursor_string(&text), &end, 10);
	minor = *end == '.' ? strtoul(end + 1, NULL, 10) : ULONG_MAX;
	if (major > UINT8_MAX || minor > UINT8_MAX)
		return 0;
	snprintf(facts->version, sizeof(facts->version), "%lu.%lu", major, minor);
	return RUNTIME_VERSION(major, minor);
}

bool dotnet_recognise(struct elf_file *file, struct runtime_facts *facts)
{
	struct runtime runtime = { .has_code_map = true };

	if (!variable_exists(file, "g_dacTable", 512, 4096) || !file->code.count)
		return false;
	runtime.version = facts->runtime.version = version_find(file, facts);
	/* The walker decodes frames as those of x86-64. */
	if (file->header.e_machine != EM_X86_64)
		return true;
	if (runtime.version == RUNTIME_VERSION(8, 0)) {
		runtime.root = elf_variable(file, "g_dacTable").address;
		runtime.dotnet = layout_of_8;
	} else if (runtime.version != RUNTIME_VERSION(10, 0) || !descriptor_read(file, &runtime)) {
		return true;
	}
	runtime.code = file->code.items[0].p_vaddr;
	runtime.dotnet.text_size = file->code.items[0].p_filesz;
	runtime.storage = tls_block_find(file);
	facts->runtime = runtime;
	facts->is_known = true;
	return true;
}
