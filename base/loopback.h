/* Keeps requests for this host away from the environment's proxy, which has another localhost. */
#pragma once

#include "base/libcurl.h"

/* Has @curl connect directly if the host of @url is localhost or a loopback address. */
void loopback_bypass_proxy(CURL *curl, const char *url);
