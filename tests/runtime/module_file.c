/* Damaged modules, modules from later releases, and the choice of a device. */
#include "driver/compile/compile.h"
#include "runtime/cpu/processor.h"
#include "runtime/module/module.h"
#include "workload.h"

#include <stdio.h>

static compiled_model model;
static tw_error error;

static compiled_model copy_of(compiled_model whole) {
  return (compiled_model){memcpy(aligned_alloc(SECTION_ALIGNMENT, whole.size), whole.data, whole.size),
                          whole.size};
}

static tw_status open_and_verify(const uint8_t *data, size_t size) {
  tw_module *module = NULL;
  tw_status status = tw_module_open_memory(data, size, &module, &error);
  if (status == TW_OK) status = module_verify(module, &error);
  tw_module_close(module);
  return status;
}

static section_entry *find_section(compiled_model of, section_kind kind) {
  section_entry *entry = (section_entry *)(of.data + sizeof(file_header));
  while (entry->kind != kind) entry++;
  return entry;
}

static void renew_checksums(compiled_model of) {
  file_header *header = (file_header *)of.data;
  section_entry *table = (section_entry *)(header + 1);
  for (uint32_t i = 0; i < header->section_count; i++)
    table[i].checksum = module_checksum(of.data + table[i].offset, section_extent(table[i].size));
  header->checksum =
      module_checksum(&header->file_size, header->header_size - offsetof(file_header, file_size));
}

static tw_status create_on(compiled_model of, const char *device) {
  tw_module *module = open_module(of);
  tw_session *session = NULL;
  const tw_session_options options = {.size = sizeof options, .device = device};
  tw_status status = tw_session_create(module, &options, &session, &error);
  if (session) assert_true(runs_correctly(session, 5, 2));
  tw_session_close(session);
  tw_module_close(module);
  return status;
}

TEST(equal_input_gives_equal_bytes) {
  compiled_model again = compile_test_model("cpu:native");
  assert_int_equal(again.size, model.size);
  assert_memory_equal(again.data, model.data, model.size);
  free(again.data);
}

TEST(the_descriptor_gives_shapes_and_bounds) {
  tw_module *module = open_module(model);
  const char *json = tw_module_descriptor(module);
  assert_contains(json, "{\"name\":\"x\",\"dtype\":\"float32\",\"shape\":[\"rows\",4]}");
  assert_contains(json,
                  "{\"name\":\"scaled\",\"dtype\":\"float32\",\"shape\":[\"rows\",4],\"max_bytes\":1600000}");
  assert_contains(json, "{\"name\":\"picked\",\"dtype\":\"float32\",\"shape\":[\"picks\"]}");
  assert_contains(json, "\"dims\":{\"rows\":{\"min\":0,\"max\":100000},\"picks\":{\"min\":0,\"max\":null}}");
  assert_contains(json, "\"precision\":\"f32\",\"dispatches\":2,\"weight_bytes\":16");
  tw_module_close(module);
}

TEST(every_truncation_and_flipped_byte_is_caught) {
  compiled_model copy = copy_of(model);
  assert_int_equal(open_and_verify(copy.data, copy.size), TW_OK);
  for (size_t i = 0; i < copy.size; i++) {
    assert_int_equal(open_and_verify(copy.data, i), TW_BAD_INPUT);
    copy.data[i] ^= (uint8_t)(1 << i % 8);
    assert_int_not_equal(open_and_verify(copy.data, copy.size), TW_OK);
    copy.data[i] = model.data[i];
  }
  free(copy.data);
}

TEST(code_and_weights_are_verified_before_use) {
  for (section_kind kind = SECTION_CODE; kind <= SECTION_WEIGHT; kind++) {
    compiled_model copy = copy_of(model);
    copy.data[find_section(copy, kind)->offset] ^= 1;
    assert_int_equal(create_on(copy, "cpu"), TW_BAD_INPUT);
    assert_contains(error.message, "checksum");
    free(copy.data);
  }
}

static void damage_each_word(compiled_model whole, section_kind kind) {
  const int64_t values[] = {-2, 0, 77, INT64_MAX};
  const section_entry section = *find_section(whole, kind);
  int refused = 0;
  for (uint64_t i = 0; i < section.size / 8 * 4; i++) {
    compiled_model copy = copy_of(whole);
    ((int64_t *)(copy.data + section.offset))[i / 4] = values[i % 4];
    renew_checksums(copy);
    tw_status status = open_and_verify(copy.data, copy.size);
    assert_true(status == TW_OK || status == TW_BAD_INPUT || status == TW_UNSUPPORTED);
    refused += status != TW_OK;
    free(copy.data);
  }
  assert_true(refused > 0);
}

TEST(records_are_checked_even_under_a_right_checksum) {
  const compiled_model flow = compile_test_file(FLOW_PATH, "cpu:native");
  damage_each_word(model, SECTION_INTERFACE);
  damage_each_word(model, SECTION_PLAN);
  damage_each_word(flow, SECTION_PLAN);
  free(flow.data);
}

static const char product_source[] =
    "func.func @main(%x: tensor<64x64xf16>) -> tensor<64x64xf32> {\n"
    "  %e = tensor.empty() : tensor<64x64xf32>\n"
    "  %y = tw.contract outs(%e : tensor<64x64xf32>) {batch = [], rows = [64], columns = [64], depth = "
    "[64]}\n"
    "    lhs(%m, %k) { %a = tensor.extract %x[%m, %k] : tensor<64x64xf16>  tw.yield %a : f16 }\n"
    "    rhs(%n, %k) { %b = tensor.extract %x[%k, %n] : tensor<64x64xf16>  tw.yield %b : f16 }\n"
    "    epilogue(%m, %n, %sum: f32) { tw.write %sum, %e[%m, %n] }\n"
    "  return %y : tensor<64x64xf32>\n"
    "}\n";

static void assert_odd_swizzle_is_refused(compiled_model whole) {
  enum { SWIZZLE_FIELD = 3 };
  const compiled_model copy = copy_of(whole);
  uint64_t *record = (uint64_t *)(copy.data + find_section(copy, SECTION_PLAN)->offset);
  while ((uint32_t)*record != RECORD_TENSOR_MAP) record += 1 + (*record >> 32);
  for (uint64_t swizzle = 32; swizzle <= 128; swizzle += 16) {
    record[1 + SWIZZLE_FIELD] = swizzle;
    renew_checksums(copy);
    assert_int_equal(open_and_verify(copy.data, copy.size), swizzle & (swizzle - 1) ? TW_BAD_INPUT : TW_OK);
  }
  free(copy.data);
}

TEST(tensor_maps_are_checked_too) {
  char path[] = "/tmp/tilewright-product-XXXXXX.mlir";
  FILE *file = fdopen(mkstemps(path, (int)strlen(".mlir")), "w");
  assert_non_null(file);
  fputs(product_source, file);
  fclose(file);
  const tw_compile_options options = {.size = sizeof options, .targets = "cuda:sm_90a"};
  void *data = NULL;
  size_t size = 0;
  const tw_status status = tw_compile_to_memory(path, &options, &data, &size, &error);
  remove(path);
  if (status != TW_OK && strstr(error.message, "unknown target")) skip();
  if (status != TW_OK) fail_msg("%s", error.message);
  assert_non_null(memmem(data, size, "cp.async.bulk.tensor", strlen("cp.async.bulk.tensor")));
  assert_odd_swizzle_is_refused((compiled_model){data, size});
  damage_each_word((compiled_model){data, size}, SECTION_PLAN);
  free(data);
}

/* A session checks only what it uses, so damage elsewhere must leave its results right. */
TEST(no_flipped_byte_reaches_a_run) {
  for (const workload *work = workloads; work < workloads + WORKLOAD_COUNT; work++) {
    const compiled_model whole = compile_test_file(work->path, "cpu:native");
    const tw_session_options options = {.size = sizeof options, .device = "cpu", .threads = 1};
    for (size_t i = 0; i < whole.size; i++) {
      tw_module *module = NULL;
      tw_session *session = NULL;
      whole.data[i] ^= (uint8_t)(1 << i % 8);
      if (tw_module_open_memory(whole.data, whole.size, &module, NULL) == TW_OK &&
          tw_session_create(module, &options, &session, NULL) == TW_OK)
        assert_int_equal(work->run(session, 21), TW_OK);
      tw_session_close(session);
      tw_module_close(module);
      whole.data[i] ^= (uint8_t)(1 << i % 8);
    }
    free(whole.data);
  }
}

TEST(a_newer_format_is_refused_with_both_versions) {
  compiled_model copy = copy_of(model);
  ((file_header *)copy.data)->format_version = 9;
  assert_int_equal(open_and_verify(copy.data, copy.size), TW_UNSUPPORTED);
  assert_contains(error.message, "format version 9, and this release reads up to version 1");
  free(copy.data);
}

TEST(only_optional_records_are_skipped) {
  compiled_model copy = copy_of(model);
  record_header *record = (record_header *)(copy.data + find_section(copy, SECTION_PLAN)->offset);
  while (record->tag != RECORD_ASSERT) record += 1 + record->words;
  record->tag = 1000;
  renew_checksums(copy);
  assert_int_equal(open_and_verify(copy.data, copy.size), TW_UNSUPPORTED);
  record->tag |= TAG_OPTIONAL;
  renew_checksums(copy);
  assert_int_equal(create_on(copy, "cpu"), TW_OK);
  free(copy.data);
}

/* The writer gives a weight's memory back once it has written it. */
static void write_large_weights(arena *pool, size_t overlap) {
  enum { COUNT = 3, WORDS = 3 << 19 };
  uint32_t *words = ARENA_NEW(pool, uint32_t, (size_t)COUNT * WORDS);
  for (uint32_t i = 0; i < COUNT * WORDS; i++) words[i] = i;
  module_writer *writer = module_writer_create(pool);
  for (size_t i = 0; i < COUNT; i++)
    add_section(writer, SECTION_WEIGHT,
                (byte_span){(const uint8_t *)(words + i * (WORDS - overlap)), WORDS * sizeof *words});
  size_t size;
  char *module = write_module_memory(writer, &size);
  const section_entry *table = (const section_entry *)(module + sizeof(file_header));
  size_t wrong = 0;
  for (size_t i = 0; i < COUNT; i++)
    for (size_t at = 0; at < WORDS; at++)
      wrong += ((const uint32_t *)(module + table[i].offset))[at] != i * (WORDS - overlap) + at;
  free(module);
  assert_int_equal(wrong, 0);
}

TEST(large_weights_are_written_whole_even_where_they_overlap) {
  for (size_t overlap = 0; overlap <= 5 << 18; overlap += 5 << 18) {
    arena *pool = arena_create();
    write_large_weights(pool, overlap);
    arena_destroy(pool);
  }
}

static void compile_with_spare_section(void *pool) {
  const resolved_targets targets = resolve_targets(pool, "cpu");
  module_writer *writer = compile_model(pool, MODEL_PATH, &(tw_compile_options){0}, &targets);
  const int64_t spare = add_section(writer, SECTION_CODE, (byte_span){(const uint8_t *)"later", 5});
  compiled_model wider = {0};
  wider.data = write_module_memory(writer, &wider.size);
  arena_defer(pool, free, wider.data);
  section_entry *table = (section_entry *)(wider.data + sizeof(file_header));
  int weights = 0;
  for (int64_t i = 0; i < spare; i++) weights += table[i].kind == SECTION_WEIGHT;
  assert_int_equal(weights, 1);
  table[spare].kind = 1000;
  renew_checksums(wider);
  assert_int_equal(open_and_verify(wider.data, wider.size), TW_UNSUPPORTED);
  table[spare].kind |= TAG_OPTIONAL;
  renew_checksums(wider);
  assert_int_equal(create_on(wider, "cpu"), TW_OK);
}

TEST(targets_share_weights_and_only_optional_sections_are_skipped) {
  arena *pool = arena_create();
  assert_int_equal(arena_try(pool, compile_with_spare_section, pool, &error), TW_OK);
  arena_destroy(pool);
}

TEST(misaligned_memory_is_copied) {
  uint8_t *shifted = malloc(model.size + 1);
  memcpy(shifted + 1, model.data, model.size);
  assert_int_equal(create_on((compiled_model){shifted + 1, model.size}, "cpu"), TW_OK);
  free(shifted);
}

TEST(a_file_that_is_no_module_is_named) {
  tw_module *module;
  assert_int_equal(tw_module_open(MODEL_PATH, &module, &error), TW_BAD_INPUT);
  assert_contains(error.message, "model.mlir: not a Tilewright module");
  assert_int_equal(tw_module_open("absent.twm", &module, &error), TW_IO_ERROR);
  assert_contains(error.message, "absent.twm: cannot open");
  assert_int_equal(tw_module_open(".", &module, NULL), TW_IO_ERROR);
  assert_null(module);
}

TEST(options_of_other_releases_work_by_their_size) {
  tw_module *module = open_module(model);
  tw_session *session = NULL;
  struct {
    tw_session_options known;
    int64_t later;
  } options = {.known = {.size = sizeof options, .device = "cpu"}, .later = 1};
  assert_int_equal(tw_session_create(module, &options.known, &session, NULL), TW_UNSUPPORTED);
  options.known.size = 0;
  assert_int_equal(tw_session_create(module, &options.known, &session, NULL), TW_BAD_INPUT);
  options.known.size = offsetof(tw_session_options, threads);
  options.known.threads = -1;
  assert_int_equal(tw_session_create(module, &options.known, &session, NULL), TW_OK);
  tw_session_close(session);
  tw_module_close(module);
}

TEST(a_device_list_is_followed_and_never_exceeded) {
  assert_int_equal(create_on(model, "cuda:0,opencl"), TW_NO_DEVICE);
  assert_contains(error.message, "compile with --target cuda; opencl: the module has no code for it");
  const char *const malformed[] = {"gpu", "cpu:0", "cuda:", "cuda:-1", "cpu,", "", "cpu,auto", "cuda:gpu"};
  for (size_t i = 0; i < COUNT_OF(malformed); i++)
    assert_int_equal(create_on(model, malformed[i]), TW_BAD_INPUT);
  setenv("TILEWRIGHT_DEVICE", "cuda", 1);
  assert_int_equal(create_on(model, "auto"), TW_NO_DEVICE);
  assert_int_equal(create_on(model, "cpu"), TW_OK);
  unsetenv("TILEWRIGHT_DEVICE");
  tw_module *module = open_module(model);
  tw_session *session = open_session(module, NULL, 0);
  assert_string_equal(tw_session_device(session), "cpu");
  assert_contains(tw_session_skipped_devices(session), "--target cuda\nopencl:gpu: ");
  tw_session_close(session);
  tw_module_close(module);
}

TEST(the_best_variant_is_chosen_and_a_missing_feature_is_named) {
  compiled_model family = compile_test_model("cpu");
  tw_module *module = open_module(family);
  tw_session *session = open_session(module, "cpu", 1);
  /* An f32 model gains nothing by the variants for narrow products, so its family holds only these. */
  static const char *const best_first[] = {"cpu:avx512", "cpu:avx2", "cpu:sse2", "cpu:neon"};
  size_t best = 0;
  while (best + 1 < COUNT_OF(best_first) &&
         !rate_processor_target(session_device_info(session), best_first[best], &error))
    best++;
  assert_string_equal(session_target(session), best_first[best]);
  assert_int_equal(rate_processor_target(&(device_info){.level = 1}, "cpu:avx2", &error), 0);
  assert_contains(error.message, "AVX2, FMA and F16C");
  tw_session_close(session);
  tw_module_close(module);
  free(family.data);
}

int main(void) {
  model = compile_test_model("cpu:native");
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(equal_input_gives_equal_bytes),
      cmocka_unit_test(the_descriptor_gives_shapes_and_bounds),
      cmocka_unit_test(every_truncation_and_flipped_byte_is_caught),
      cmocka_unit_test(code_and_weights_are_verified_before_use),
      cmocka_unit_test(records_are_checked_even_under_a_right_checksum),
      cmocka_unit_test(tensor_maps_are_checked_too),
      cmocka_unit_test(no_flipped_byte_reaches_a_run),
      cmocka_unit_test(a_newer_format_is_refused_with_both_versions),
      cmocka_unit_test(only_optional_records_are_skipped),
      cmocka_unit_test(targets_share_weights_and_only_optional_sections_are_skipped),
      cmocka_unit_test(large_weights_are_written_whole_even_where_they_overlap),
      cmocka_unit_test(misaligned_memory_is_copied),
      cmocka_unit_test(a_file_that_is_no_module_is_named),
      cmocka_unit_test(options_of_other_releases_work_by_their_size),
      cmocka_unit_test(a_device_list_is_followed_and_never_exceeded),
      cmocka_unit_test(the_best_variant_is_chosen_and_a_missing_feature_is_named)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  free(model.data);
  return failures;
}
