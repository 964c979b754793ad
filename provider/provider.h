/* The provider of one session. */
#ifndef PROVIDER_PROVIDER_H
#define PROVIDER_PROVIDER_H

#include "provider/ort_api.h"

OrtStatus *create_provider(const ort_api *ort, const OrtSessionOptions *options, const OrtLogger *logger,
                           OrtEp **out_provider);
void release_provider(OrtEp *ep);

#endif
