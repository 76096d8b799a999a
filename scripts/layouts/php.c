/* Prints the row of symbolize/runtimes/php_layouts.h for the headers that it is built with. */
#include "main/php_version.h"

#include "Zend/zend.h"
#include "Zend/zend_API.h"
#include "Zend/zend_generators.h"
#include "main/SAPI.h"
#if PHP_VERSION_ID >= 80100
#include "Zend/zend_fibers.h"
#endif

#include "bpf/abi/php_layout.h"

#define SAME(ours, theirs) _Static_assert((size_t)(ours) == (size_t)(theirs), #ours)
#define NUMBER(name, value) printf(" ." #name " = %zu,", (size_t)(value))
#define OFFSET(name, type, field) NUMBER(name, offsetof(type, field))

SAME(PHP_FRAME_INSTRUCTION, offsetof(zend_execute_data, opline));
SAME(PHP_FRAME_GENERATOR, offsetof(zend_execute_data, return_value));
SAME(PHP_FRAME_FUNCTION, offsetof(zend_execute_data, func));
SAME(PHP_FRAME_THIS, offsetof(zend_execute_data, This.value));
SAME(PHP_FRAME_FLAGS, offsetof(zend_execute_data, This.u1.type_info));
SAME(PHP_FRAME_CALLER, offsetof(zend_execute_data, prev_execute_data));
SAME(PHP_CALL_FROM_C, ZEND_CALL_TOP);
SAME(PHP_CALL_GENERATOR, ZEND_CALL_GENERATOR);
SAME(PHP_FUNCTION_TYPE, offsetof(zend_function, common.type));
SAME(PHP_FUNCTION_FLAGS, offsetof(zend_function, common.fn_flags));
SAME(PHP_FUNCTION_IS_TRAMPOLINE, ZEND_ACC_CALL_VIA_TRAMPOLINE);
SAME(PHP_FUNCTION_NAME, offsetof(zend_function, common.function_name));
SAME(PHP_FUNCTION_CLASS, offsetof(zend_function, common.scope));
SAME(PHP_TYPE_INTERNAL, ZEND_INTERNAL_FUNCTION);
SAME(PHP_TYPE_USER, ZEND_USER_FUNCTION);
SAME(PHP_TYPE_EVAL, ZEND_EVAL_CODE);
SAME(PHP_CLASS_NAME, offsetof(zend_class_entry, name));
SAME(PHP_STRING_FLAGS, offsetof(zend_string, gc.u.type_info));
SAME(PHP_STRING_LENGTH, offsetof(zend_string, len));
SAME(PHP_STRING_TEXT, offsetof(zend_string, val));
SAME(PHP_STRING_TYPE_MASK, GC_TYPE_MASK);
SAME(PHP_STRING_TYPE, IS_STRING);
SAME(PHP_VALUE_TYPE, offsetof(zval, u1.v.type));
SAME(0, IS_UNDEF);
SAME(PHP_INSTRUCTION_EXTRA, offsetof(zend_op, extended_value));
SAME(PHP_INSTRUCTION_LINE, offsetof(zend_op, lineno));
SAME(PHP_INSTRUCTION_OPCODE, offsetof(zend_op, opcode));
SAME(PHP_INSTRUCTION_SIZE, sizeof(zend_op));
#if PHP_VERSION_ID >= 80100
SAME(PHP_CONTEXT_STACK_POINTER, offsetof(zend_fiber_context, handle));
#endif
#if PHP_VERSION_ID >= 80400
SAME(PHP_FIRST_FRAMELESS_OPCODE, ZEND_FRAMELESS_ICALL_0);
SAME(PHP_LAST_FRAMELESS_OPCODE, ZEND_FRAMELESS_ICALL_3);
#endif

int main(void)
{
	/* This flag is a variable, which no static assertion can test. */
	if (PHP_GENERATOR_IS_RUNNING != ZEND_GENERATOR_CURRENTLY_RUNNING)
		return 1;
	printf("{ .version = RUNTIME_VERSION(%d, %d), .api = %d, .layout = {", PHP_MAJOR_VERSION,
	       PHP_MINOR_VERSION, ZEND_MODULE_API_NO);
	OFFSET(globals_bailout, zend_executor_globals, bailout);
	OFFSET(globals_frame, zend_executor_globals, current_execute_data);
	OFFSET(globals_handler, zend_executor_globals, exception_op);
	OFFSET(globals_thrower, zend_executor_globals, opline_before_exception);
	NUMBER(request_time_from_end,
	       sizeof(sapi_globals_struct) - offsetof(sapi_globals_struct, global_request_time));
	NUMBER(closure_bit, __builtin_ctz(ZEND_ACC_CLOSURE));
	OFFSET(function_entry, zend_internal_function, handler);
	OFFSET(function_instructions, zend_op_array, opcodes);
	OFFSET(function_instruction_count, zend_op_array, last);
	OFFSET(function_file, zend_op_array, filename);
	OFFSET(function_first_line, zend_op_array, line_start);
	OFFSET(generator_frame, zend_generator, execute_data);
	OFFSET(generator_values, zend_generator, values);
	OFFSET(generator_delegate, zend_generator, node.parent);
	OFFSET(generator_placeholder, zend_generator, execute_fake);
	OFFSET(generator_flags, zend_generator, flags);
#if PHP_VERSION_ID >= 80100
	OFFSET(globals_fiber, zend_executor_globals, active_fiber);
	OFFSET(globals_context, zend_executor_globals, current_fiber_context);
	OFFSET(fiber_stack, zend_fiber, context.stack);
	OFFSET(fiber_frame, zend_fiber, execute_data);
	OFFSET(fiber_bottom, zend_fiber, stack_bottom);
#endif
	puts(" } },");
	return 0;
}
