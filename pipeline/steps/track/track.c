/* Follows a set's items from frame to frame, in the manner of ByteTrack (Zhang et al., 2022).
 *
 * Tracks are paired first with the detections that score high, and those left over then with the
 * ones that score low, which is how a half-hidden object keeps its track. A detection that is left
 * over and scores high enough starts a track, which is *tentative*, with no id, until it has been
 * seen in enough frames in a row. A track that is not seen is *lost*, and coasts for a while. */
#include <stdlib.h>

#include "pipeline/definition/hash.h"
#include "pipeline/steps/ranking.h"
#include "pipeline/steps/track/motion.h"
#include "pipeline/steps/track/pairing.h"

enum { QUAD, SCORE, LABEL };

typedef struct settings {
  double high_score;
  double low_score;
  double new_score;
  double iou;
  double low_iou;
  int min_frames;
  int lost_frames;
  int max_tracks;
  bool per_class;
  const tree_t *across;
} settings_t;

typedef struct track {
  uint64_t id;          /* 0 while it is tentative. */
  uint64_t first_frame; /* Where it got its id, or until then where it was first seen. */
  uint64_t last_frame;  /* Where it was last seen. */
  uint32_t tag;         /* Of the label that it was last seen with. */
  box_t last_box;
  motion_t motion;
} track_t;

/* The step's part of a sequence's state. Tracks are in order of id, and the tentative ones last. */
typedef struct scene {
  uint64_t frame; /* Counts from 1. */
  uint64_t last_id;
  size_t count;
  track_t tracks[];
} scene_t;

/* One frame's work. `expected` has an entry for each of the old tracks, and `detections` and
 * `scores` one for each member of the set. */
typedef struct tracking {
  const step_call_t *call;
  const settings_t *settings;
  scene_t *scene;
  parties_t expected;
  parties_t detections;
  double *scores; /* NaN for a member that cannot be tracked. */
} tracking_t;

static uint64_t rank_of(uint64_t id) {
  return id ? id : UINT64_MAX;
}

/* For an id, or a struct that starts with one. */
static int by_id(const void *left, const void *right) {
  const uint64_t a = rank_of(*(const uint64_t *)left);
  const uint64_t b = rank_of(*(const uint64_t *)right);
  return (a > b) - (a < b);
}

static bool has_track(const void *state, uint64_t id) {
  const scene_t *scene = state;
  return bsearch(&id, scene->tracks, scene->count, sizeof(track_t), by_id) != NULL;
}

static uint32_t tag_of(const step_call_t *call, size_t member) {
  const cell_t *label = step_member_input(call, LABEL, member);
  return label->kind ? (uint32_t)hash_text(label->text) : 0;
}

/* ---- Pairing --------------------------------------------------------------------------------- */

static void read_detections(tracking_t *tracking) {
  const step_call_t *call = tracking->call;
  for (size_t i = 0; i < tracking->detections.count; i++) {
    const size_t member = call->members.first + i;
    const cell_t *quad = step_member_input(call, QUAD, member);
    const cell_t *score = step_member_input(call, SCORE, member);
    const bool is_sane = quad->kind && points_are_sane(quad->quad.corners, 4);
    const box_t box = is_sane ? quad_bounds(&quad->quad) : (box_t){0};
    tracking->scores[i] = !box_has_area(box) ? NAN : score->kind ? score->number : 1;
    tracking->detections.at[i] =
        (party_t){box, tracking->settings->per_class ? tag_of(call, member) : 0,
                  fmax(0.01, fmin(tracking->scores[i], 1)), .partner = UNPAIRED};
  }
}

static void predict(tracking_t *tracking) {
  scene_t *scene = tracking->scene;
  for (size_t i = 0; i < scene->count; i++) {
    track_t *track = &scene->tracks[i];
    motion_predict(&track->motion, track->last_frame + 1 == scene->frame);
    tracking->expected.at[i] =
        (party_t){motion_box(&track->motion), tracking->settings->per_class ? track->tag : 0,
                  .partner = UNPAIRED};
  }
}

/* The rounds of pairing, in their order. Each is among those that the earlier ones have left. */
typedef enum round {
  ROUND_HIGH,    /* Tracks with ids, and boxes that score high. */
  ROUND_LOW,     /* The same tracks, and boxes that score low. */
  ROUND_STOPPED, /* Those that were seen lately, as if they had not moved since, and high boxes. */
  ROUND_TENTATIVE, /* Tentative tracks, and high boxes. */
} round_t;

static pipeline_status_t play_round(tracking_t *tracking, round_t round, pipeline_error_t *error) {
  enum { LATELY_FRAMES = 4 };
  const settings_t *settings = tracking->settings;
  const scene_t *scene = tracking->scene;
  for (size_t i = 0; i < tracking->expected.count; i++) {
    const track_t *track = &scene->tracks[i];
    party_t *expected = &tracking->expected.at[i];
    expected->takes_part = (track->id == 0) == (round == ROUND_TENTATIVE);
    if (round != ROUND_STOPPED || !track->id) continue;
    expected->takes_part = scene->frame - track->last_frame <= LATELY_FRAMES;
    expected->box = track->last_box;
  }
  for (size_t i = 0; i < tracking->detections.count; i++) {
    const double score = tracking->scores[i];
    tracking->detections.at[i].takes_part =
        round == ROUND_LOW ? score >= settings->low_score && score < settings->high_score
                           : score >= settings->high_score;
  }
  const bool is_doubtful = round == ROUND_LOW || round == ROUND_STOPPED;
  const least_overlap_t least = {is_doubtful ? settings->low_iou : settings->iou, !is_doubtful};
  return pair_by_overlap(tracking->call, tracking->expected, tracking->detections, least, error);
}

static int by_value(const void *left, const void *right) {
  const double a = *(const double *)left;
  const double b = *(const double *)right;
  return (a > b) - (a < b);
}

/* The median of some errors if about three quarters of them lie on one side of 0; otherwise 0. */
static double common_error(double *errors, size_t count) {
  enum { FEWEST = 3 };
  if (count < FEWEST) return 0;
  qsort(errors, count, sizeof *errors, by_value);
  const bool agree = errors[count / 4] * errors[count - 1 - count / 4] > 0;
  return agree ? (errors[count / 2] + errors[(count - 1) / 2]) / 2 : 0;
}

/* If the tracks that the first round paired were all off in one direction, the camera has moved.
 * Every track is then moved with it, lost ones included, and the round is played again. */
static pipeline_status_t follow_camera(tracking_t *tracking, pipeline_error_t *error) {
  scene_t *scene = tracking->scene;
  double *across = arena_zeroed(&tracking->call->request->arena, 2 * scene->count, sizeof *across);
  if (!across) return error_no_memory(error);
  double *down = across + scene->count;
  size_t count = 0;
  for (size_t i = 0; i < scene->count; i++) {
    const party_t *expected = &tracking->expected.at[i];
    if (expected->partner == UNPAIRED || scene->tracks[i].last_frame + 1 != scene->frame) continue;
    const box_t *seen = &tracking->detections.at[expected->partner].box;
    across[count] = (seen->left + seen->right - expected->box.left - expected->box.right) / 2;
    down[count++] = (seen->top + seen->bottom - expected->box.top - expected->box.bottom) / 2;
  }
  const point_t shift = {common_error(across, count), common_error(down, count)};
  if (shift.x == 0 && shift.y == 0) return PIPELINE_OK;
  for (size_t i = 0; i < scene->count; i++) {
    motion_shift(&scene->tracks[i].motion, shift);
    tracking->expected.at[i].box = motion_box(&scene->tracks[i].motion);
    tracking->expected.at[i].partner = UNPAIRED;
  }
  for (size_t i = 0; i < tracking->detections.count; i++) {
    tracking->detections.at[i].partner = UNPAIRED;
  }
  return play_round(tracking, ROUND_HIGH, error);
}

/* ---- The tracks' lives ----------------------------------------------------------------------- */

static void correct(tracking_t *tracking) {
  for (size_t i = 0; i < tracking->expected.count; i++) {
    const size_t seen = tracking->expected.at[i].partner;
    if (seen == UNPAIRED) continue;
    track_t *track = &tracking->scene->tracks[i];
    motion_correct(&track->motion, tracking->detections.at[seen].box,
                   tracking->detections.at[seen].score);
    track->last_frame = tracking->scene->frame;
    track->last_box = tracking->detections.at[seen].box;
    track->tag = tag_of(tracking->call, tracking->call->members.first + seen);
  }
}

/* The scene has room for a track for each detection. */
static void start_tracks(tracking_t *tracking) {
  const double least = fmax(tracking->settings->new_score, tracking->settings->high_score);
  scene_t *scene = tracking->scene;
  for (size_t i = 0; i < tracking->detections.count; i++) {
    party_t *detection = &tracking->detections.at[i];
    if (detection->partner != UNPAIRED || !(tracking->scores[i] >= least)) continue;
    detection->partner = scene->count;
    scene->tracks[scene->count++] =
        (track_t){0,
                  scene->frame,
                  scene->frame,
                  tag_of(tracking->call, tracking->call->members.first + i),
                  detection->box,
                  motion_begin(detection->box)};
  }
}

/* A track that is to end is marked by a `last_frame` of 0. Past `max_tracks`, those that have been
 * lost longest end first, and then the tentative ones that score least. */
static pipeline_status_t end_tracks(tracking_t *tracking, pipeline_error_t *error) {
  const settings_t *settings = tracking->settings;
  scene_t *scene = tracking->scene;
  ranked_t *order = arena_zeroed(&tracking->call->request->arena, scene->count, sizeof *order);
  if (!order) return error_no_memory(error);
  size_t count = 0;
  for (size_t i = 0; i < scene->count; i++) {
    track_t *track = &scene->tracks[i];
    const uint64_t missed = scene->frame - track->last_frame;
    if (missed > (track->id ? (uint64_t)settings->lost_frames : 0)) {
      track->last_frame = 0;
    } else if (missed) {
      order[count++] = (ranked_t){-(double)missed, i};
    }
  }
  for (size_t i = 0; i < tracking->detections.count; i++) {
    const party_t *detection = &tracking->detections.at[i];
    if (detection->partner == UNPAIRED) continue;
    const bool has_id = scene->tracks[detection->partner].id != 0;
    order[count++] = (ranked_t){has_id + detection->score, detection->partner};
  }
  if (count <= (size_t)settings->max_tracks) return PIPELINE_OK;
  step_note_cut_short(tracking->call, true);
  sort_by_score(order, count, sizeof *order);
  for (size_t i = settings->max_tracks; i < count; i++) {
    scene->tracks[order[i].index].last_frame = 0;
  }
  return PIPELINE_OK;
}

/* Adds the detections whose tracks have ids to the subset. Nothing came before a sequence's first
 * frame to confirm its tracks by, so those get theirs at once. */
static pipeline_status_t report(tracking_t *tracking, pipeline_error_t *error) {
  const step_call_t *call = tracking->call;
  scene_t *scene = tracking->scene;
  for (size_t i = 0; i < tracking->detections.count; i++) {
    const size_t partner = tracking->detections.at[i].partner;
    if (partner == UNPAIRED || !scene->tracks[partner].last_frame) continue;
    track_t *track = &scene->tracks[partner];
    if (!track->id) {
      const uint64_t seen = scene->frame - track->first_frame + 1;
      if (scene->frame > 1 && seen < (uint64_t)tracking->settings->min_frames) continue;
      track->id = ++scene->last_id;
      track->first_frame = scene->frame;
    }
    cell_t *out = NULL;
    const pipeline_status_t status =
        request_add_item(call->request, call->step->makes, call->members.first + i, &out, error);
    if (status != PIPELINE_OK) return status;
    out[TRACK_ID] = number_cell((double)track->id);
    out[TRACK_AGE] = number_cell((double)(scene->frame - track->first_frame));
  }
  return PIPELINE_OK;
}

static size_t scene_bytes(size_t tracks) {
  return sizeof(scene_t) + tracks * sizeof(track_t);
}

static pipeline_status_t write_scene(const step_call_t *call, scene_t *scene,
                                     pipeline_error_t *error) {
  size_t count = 0;
  for (size_t i = 0; i < scene->count; i++) {
    if (scene->tracks[i].last_frame) scene->tracks[count++] = scene->tracks[i];
  }
  scene->count = count;
  qsort(scene->tracks, count, sizeof(track_t), by_id);
  void *state = NULL;
  const pipeline_status_t status = state_write(call->request->state, call->request->definition,
                                               call->step, scene_bytes(count), &state, error);
  if (status == PIPELINE_OK) memcpy(state, scene, scene_bytes(count));
  return status;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  static const scene_t empty;
  arena_t *arena = &call->request->arena;
  const scene_t *old = state_read(call->request->state, call->step);
  if (!old) old = &empty;
  const size_t members = call->members.end - call->members.first;
  tracking_t tracking = {call,
                         call->settings,
                         arena_take(arena, scene_bytes(old->count + members)),
                         {arena_zeroed(arena, old->count, sizeof(party_t)), old->count},
                         {arena_zeroed(arena, members, sizeof(party_t)), members},
                         arena_zeroed(arena, members, sizeof(double))};
  if (!tracking.scene || !tracking.expected.at || !tracking.detections.at || !tracking.scores) {
    return error_no_memory(error);
  }
  memcpy(tracking.scene, old, scene_bytes(old->count));
  tracking.scene->frame++;
  read_detections(&tracking);
  predict(&tracking);
  pipeline_status_t status = play_round(&tracking, ROUND_HIGH, error);
  if (!status) status = follow_camera(&tracking, error);
  for (round_t round = ROUND_LOW; round <= ROUND_TENTATIVE && !status; round++) {
    status = play_round(&tracking, round, error);
  }
  if (status != PIPELINE_OK) return status;
  correct(&tracking);
  start_tracks(&tracking);
  status = end_tracks(&tracking, error);
  if (!status) status = report(&tracking, error);
  return status ? status : write_scene(call, tracking.scene, error);
}

/* ---- At load --------------------------------------------------------------------------------- */

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  const settings_t *settings = own;
  const step_rule_t rules[] = {
      {settings->per_class && !step->inputs[LABEL],
       {"per_class"},
       "to items with a label; name one, as 'from: {label: ...}'"},
      {settings->low_score > settings->high_score, {"low_score"}, "up to 'high_score'"},
      {settings->new_score < settings->high_score, {"new_score"}, "from 'high_score' up"},
  };
  return step_check_rules(tree, rules, COUNT_OF(rules), error);
}

static const param_t params[] = {
    {PARAM(settings_t, high_score, PARAM_NUMBER), 0, 1},
    {PARAM(settings_t, low_score, PARAM_NUMBER), 0, 1},
    {PARAM(settings_t, new_score, PARAM_NUMBER), 0, 1},
    {PARAM(settings_t, iou, PARAM_NUMBER), 0, 1},
    {PARAM(settings_t, low_iou, PARAM_NUMBER), 0, 1},
    {PARAM(settings_t, min_frames, PARAM_INTEGER), 1, 1000},
    {PARAM(settings_t, lost_frames, PARAM_INTEGER), 0, 1000000},
    {PARAM(settings_t, max_tracks, PARAM_INTEGER), 1, ITEM_LIMIT},
    {PARAM(settings_t, per_class, PARAM_FLAG)},
    {PARAM(settings_t, across, PARAM_TREE), .fixed = true},
    {0},
};

const step_type_t track_step = {
    .name = "track",
    .reading = READS_SET,
    .inputs = {{"quad", KIND_QUAD},
               {"score", KIND_NUMBER, .optional = true},
               {"label", KIND_TEXT, .optional = true}},
    .outputs = {[TRACK_ID] = {"id", KIND_NUMBER, .is_whole = true},
                [TRACK_AGE] = {"age", KIND_NUMBER, .is_whole = true}},
    .makes_set = true,
    .params = params,
    .defaults = &(const settings_t){.high_score = 0.3,
                                    .low_score = 0.1,
                                    .iou = 0.15,
                                    .low_iou = 0.3,
                                    .min_frames = 2,
                                    .lost_frames = 45,
                                    .max_tracks = 1000},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .has_track = has_track,
    .run = run,
};
