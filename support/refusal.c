#include "support/refusal.h"

void refuse_until(arena *pool, remedy needed, const char *subject, const char *cause) {
  const char *wording = needed == REMEDY_BIND_INPUT  ? "%s; fix them with --const %s=FILE"
                        : needed == REMEDY_GIVE_RANK ? "%s; give its shape with --shape %s=..."
                        : subject                    ? "%s; fix or bound that with --dim"
                                                     : "%s; fix or bound the sizes with --dim or --shape";
  arena_refuse(pool, TW_UNSUPPORTED, (refusal){.remedy = needed, .subject = subject}, wording, cause,
               subject);
}
