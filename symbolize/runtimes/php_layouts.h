/* Derived from each version's headers by scripts/derive-layouts. */
// clang-format off
{ .version = RUNTIME_VERSION(7, 4), .api = 20190902, .layout = {
  .globals_bailout = 416, .globals_frame = 488, .globals_handler = 888,
  .globals_thrower = 880, .request_time_from_end = 112, .closure_bit = 20,
  .function_entry = 48, .function_instructions = 64,
  .function_instruction_count = 60, .function_file = 136,
  .function_first_line = 144, .generator_frame = 64, .generator_values = 144,
  .generator_delegate = 160, .generator_placeholder = 200, } },
{ .version = RUNTIME_VERSION(8, 0), .api = 20200930, .layout = {
  .globals_bailout = 416, .globals_frame = 488, .globals_handler = 888,
  .globals_thrower = 880, .request_time_from_end = 112, .closure_bit = 22,
  .function_entry = 56, .function_instructions = 72,
  .function_instruction_count = 68, .function_file = 144,
  .function_first_line = 152, .generator_frame = 56, .generator_values = 136,
  .generator_delegate = 152, .generator_placeholder = 192, } },
{ .version = RUNTIME_VERSION(8, 1), .api = 20210902, .layout = {
  .globals_bailout = 416, .globals_frame = 488, .globals_handler = 888,
  .globals_thrower = 880, .request_time_from_end = 112, .closure_bit = 22,
  .function_entry = 56, .function_instructions = 72,
  .function_instruction_count = 68, .function_file = 144,
  .function_first_line = 152, .generator_frame = 56, .generator_values = 136,
  .generator_delegate = 152, .generator_placeholder = 184, } },
{ .version = RUNTIME_VERSION(8, 2), .api = 20220829, .layout = {
  .globals_bailout = 416, .globals_frame = 488, .globals_handler = 888,
  .globals_thrower = 880, .request_time_from_end = 112, .closure_bit = 22,
  .function_entry = 72, .function_instructions = 88,
  .function_instruction_count = 80, .function_file = 152,
  .function_first_line = 160, .generator_frame = 56, .generator_values = 136,
  .generator_delegate = 152, .generator_placeholder = 184, } },
{ .version = RUNTIME_VERSION(8, 3), .api = 20230831, .layout = {
  .globals_bailout = 416, .globals_frame = 488, .globals_handler = 888,
  .globals_thrower = 880, .request_time_from_end = 120, .closure_bit = 22,
  .function_entry = 72, .function_instructions = 80,
  .function_instruction_count = 76, .function_file = 144,
  .function_first_line = 152, .generator_frame = 56, .generator_values = 136,
  .generator_delegate = 152, .generator_placeholder = 184, } },
{ .version = RUNTIME_VERSION(8, 4), .api = 20240924, .layout = {
  .globals_bailout = 416, .globals_frame = 488, .globals_handler = 960,
  .globals_thrower = 952, .request_time_from_end = 208, .closure_bit = 22,
  .function_entry = 88, .function_instructions = 104,
  .function_instruction_count = 96, .function_file = 168,
  .function_first_line = 176, .generator_frame = 56, .generator_values = 136,
  .generator_delegate = 152, .generator_placeholder = 184, } },
{ .version = RUNTIME_VERSION(8, 5), .api = 20250925, .layout = {
  .globals_bailout = 416, .globals_frame = 512, .globals_handler = 984,
  .globals_thrower = 976, .request_time_from_end = 208, .closure_bit = 22,
  .function_entry = 88, .function_instructions = 104,
  .function_instruction_count = 96, .function_file = 168,
  .function_first_line = 176, .generator_frame = 56, .generator_values = 136,
  .generator_delegate = 152, .generator_placeholder = 184, } },
// clang-format on
