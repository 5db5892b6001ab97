/* Puts right-to-left text in the order in which it is typed, since a recognizer gives characters
 * from left to right. FriBidi is opened at first need, so that other text does not need it. */
#ifndef TARN_PIPELINE_STEPS_TEXT_BIDI_H
#define TARN_PIPELINE_STEPS_TEXT_BIDI_H

#include "pipeline/steps/text/characters.h"

/* Opens FriBidi, if that is not done yet. Without the library it fails with PIPELINE_UNSUPPORTED,
 * and a message that names the package. */
pipeline_status_t bidi_open(pipeline_error_t *error);

/* Takes a line of right-to-left text as it is seen, from left to right, and puts it in the order in
 * which it is typed. Brackets that were drawn mirrored are turned back, and combining marks follow
 * their base. What the line then points to lies in `arena`. bidi_open must have succeeded. */
pipeline_status_t bidi_to_logical(characters_t *line, arena_t *arena, pipeline_error_t *error);

#endif
