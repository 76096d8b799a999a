/* What the daemon adds to jansson, whose getters all accept NULL. */
#pragma once

#include <jansson.h>

/* A string from any bytes, safe to show; null for NULL. */
json_t *json_inert(const char *text);

/* The member at a @path such as "push.url". A text that is missing is "", and a number 0. */
json_t *json_at(const json_t *object, const char *path);
const char *json_text_at(const json_t *object, const char *path);
double json_number_at(const json_t *object, const char *path);

/* Writes it to standard output, indented. */
void json_print(const json_t *value);
