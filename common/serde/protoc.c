#include "common/serde/protoc.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>

#include "common/base/log.h"
#include "common/base/subprocess.h"
#include "common/serde/schema.h"
#include "common/serde/wire_writer.h"

#define PROTO3(package) "syntax = \"proto3\"; package " package "; "
#define GOOGLE_TYPE(name, text) {"google/type/" name ".proto", PROTO3("google.type") text}

static const struct proto_file standard_imports[] = {
    {"confluent/meta.proto",
     PROTO3("confluent") "import \"google/protobuf/descriptor.proto\";"
                         "message Meta { string doc = 1; map<string, string> params = 2; repeated string "
                         "tags = 3; }"
                         "extend google.protobuf.FileOptions { Meta file_meta = 1088; }"
                         "extend google.protobuf.MessageOptions { Meta message_meta = 1088; }"
                         "extend google.protobuf.FieldOptions { Meta field_meta = 1088; }"
                         "extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }"
                         "extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"},
    {"confluent/type/decimal.proto",
     PROTO3("confluent.type") "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"},
    GOOGLE_TYPE("calendar_period",
                "enum CalendarPeriod { CALENDAR_PERIOD_UNSPECIFIED = 0; DAY = 1; WEEK = 2; "
                "FORTNIGHT = 3; MONTH = 4; QUARTER = 5; HALF = 6; YEAR = 7; }"),
    GOOGLE_TYPE("color", "message Color { float red = 1; float green = 2; float blue = 3; }"),
    GOOGLE_TYPE("date", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    GOOGLE_TYPE("datetime",
                "import \"google/protobuf/duration.proto\";"
                "message TimeZone { string id = 1; string version = 2; }"
                "message DateTime { int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; "
                "int32 minutes = 5; int32 seconds = 6; int32 nanos = 7; oneof time_offset { "
                "google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }"),
    GOOGLE_TYPE("dayofweek", "enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; "
                             "WEDNESDAY = 3; THURSDAY = 4; FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }"),
    GOOGLE_TYPE("decimal", "message Decimal { string value = 1; }"),
    GOOGLE_TYPE("expr", "message Expr { string expression = 1; string title = 2; string description = 3; "
                        "string location = 4; }"),
    GOOGLE_TYPE("fraction", "message Fraction { int64 numerator = 1; int64 denominator = 2; }"),
    GOOGLE_TYPE("interval",
                "import \"google/protobuf/timestamp.proto\"; message Interval { "
                "google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }"),
    GOOGLE_TYPE("latlng", "message LatLng { double latitude = 1; double longitude = 2; }"),
    GOOGLE_TYPE("localized_text", "message LocalizedText { string text = 1; string language_code = 2; }"),
    GOOGLE_TYPE("money", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"),
    GOOGLE_TYPE("month",
                "enum Month { MONTH_UNSPECIFIED = 0; JANUARY = 1; FEBRUARY = 2; MARCH = 3; APRIL = 4; "
                "MAY = 5; JUNE = 6; JULY = 7; AUGUST = 8; SEPTEMBER = 9; OCTOBER = 10; NOVEMBER = 11; "
                "DECEMBER = 12; }"),
    GOOGLE_TYPE("phone_number", "message PhoneNumber { string e164_number = 1; string extension = 3; }"),
    GOOGLE_TYPE(
        "postal_address",
        "message PostalAddress { int32 revision = 1; string region_code = 2; string language_code = 3; "
        "string postal_code = 4; string sorting_code = 5; string administrative_area = 6; "
        "string locality = 7; string sublocality = 8; repeated string address_lines = 9; "
        "repeated string recipients = 10; string organization = 11; }"),
    GOOGLE_TYPE("quaternion",
                "message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }"),
    GOOGLE_TYPE(
        "timeofday",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }"),
};

/* One run of protoc, and its temporary directory. */
struct compilation {
    char *directory;
    GPtrArray *arguments;
};

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    remove(path);
    return 0;
}

static void clear_compilation(struct compilation *compilation)
{
    if (compilation->directory)
        nftw(compilation->directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(compilation->directory);
    g_clear_pointer(&compilation->arguments, g_ptr_array_unref);
}

static bool mark_as_invalid(GError **error)
{
    if (error)
        (*error)->code = EINVAL;
    return false;
}

static bool write_file(const struct compilation *compilation, const char *name, struct text content,
                       GError **error)
{
    g_autofree char *path = g_canonicalize_filename(name, compilation->directory);
    g_autofree char *prefix = g_strconcat(compilation->directory, "/", nullptr),
                    *parent = g_path_get_dirname(path);
    if (!g_str_has_prefix(path, prefix))
        return error_set(error, "the import \"%s\" is not a relative path", name) || mark_as_invalid(error);
    return (g_mkdir_with_parents(parent, 0700) == 0 &&
            g_file_set_contents_full(path, content.bytes, (gssize)content.size, G_FILE_SET_CONTENTS_NONE,
                                     0600, nullptr)) ||
           error_set_errno(error, "could not write \"%s\"", path);
}

static void add_argument(struct compilation *compilation, const char *option, const char *value)
{
    g_ptr_array_add(compilation->arguments, g_strconcat(option, value, nullptr));
}

static bool start_compilation(struct compilation *compilation, GError **error)
{
    g_autofree char *program = g_find_program_in_path("protoc");
    if (!program)
        return error_set(error,
                         "protoc, which compiles .proto text, is not on the PATH; install the packages "
                         "protobuf-compiler and libprotobuf-dev");
    g_autofree char *directory = g_dir_make_tmp("tillring-proto-XXXXXX", nullptr);
    if (!directory)
        return error_set_errno(error, "could not create a directory in \"%s\"", g_get_tmp_dir());
    compilation->directory = g_canonicalize_filename(directory, nullptr);
    compilation->arguments = g_ptr_array_new_with_free_func(g_free);
    add_argument(compilation, program, "");
    for (size_t i = 0; i < G_N_ELEMENTS(standard_imports); i++)
        if (!write_file(compilation, standard_imports[i].import_name,
                        text_from_string(standard_imports[i].text), error))
            return false;
    return true;
}

static bool run_compilation(struct compilation *compilation, struct buffer *out, GError **error)
{
    add_argument(compilation, "--proto_path=", compilation->directory);
    add_argument(compilation, "--include_imports", "");
    add_argument(compilation, "--descriptor_set_out=", "/dev/stdout");
    g_ptr_array_add(compilation->arguments, nullptr);
    SCOPED_BUFFER(diagnostics);
    if (subprocess_run(&(struct subprocess){.argv = (const char *const *)compilation->arguments->pdata,
                                            .output = out,
                                            .diagnostics = &diagnostics,
                                            .size_max = SCHEMA_SIZE_MAX},
                       error))
        return true;
    if (!diagnostics.size) {
        g_prefix_error(error, "protoc: ");
        return false;
    }
    g_autofree char *message = g_utf8_make_valid(diagnostics.bytes, (gssize)MIN(diagnostics.size, 400));
    g_clear_error(error);
    error_set(error, "protoc: %s", g_strdelimit(g_strchomp(message), "\n", ' '));
    /* Without libprotobuf-dev, protoc lacks its own imports. */
    return !g_str_has_prefix(message, "google/protobuf/") && mark_as_invalid(error);
}

bool protoc_compile_file(const char *path, struct buffer *out, GError **error)
{
    [[gnu::cleanup(clear_compilation)]] struct compilation compilation = {};
    if (!start_compilation(&compilation, error))
        return false;
    g_autofree char *ancestor = g_canonicalize_filename(path, nullptr);
    add_argument(&compilation, ancestor, "");
    do {
        string_take(&ancestor, g_path_get_dirname(ancestor));
        add_argument(&compilation, "--proto_path=", ancestor);
    } while (ancestor[1]);
    return run_compilation(&compilation, out, error);
}

/* Every .proto file has a space or a brace, and base64 has neither. */
static bool is_base64(const char *text)
{
    return *text && !strpbrk(text, " {");
}

static void append_descriptor(const struct proto_file *file, struct buffer *set)
{
    size_t size;
    g_autofree char *descriptor = (char *)g_base64_decode(file->text, &size);
    protobuf_write_bytes(set, 1, (struct text){descriptor, size});
}

bool protoc_compile_texts(const struct proto_file *files, size_t count, struct buffer *out, GError **error)
{
    [[gnu::cleanup(clear_compilation)]] struct compilation compilation = {};
    SCOPED_BUFFER(descriptors);
    for (size_t i = 0; i < count; i++) {
        if (is_base64(files[i].text)) {
            append_descriptor(&files[i], &descriptors);
            continue;
        }
        if ((!compilation.directory && !start_compilation(&compilation, error)) ||
            !write_file(&compilation, files[i].import_name, text_from_string(files[i].text), error))
            return false;
        g_ptr_array_add(compilation.arguments,
                        g_canonicalize_filename(files[i].import_name, compilation.directory));
    }
    bool is_main_file_text = !is_base64(files[count - 1].text);
    if (is_main_file_text && descriptors.size) {
        if (!write_file(&compilation, ".imports", buffer_get_text(&descriptors), error))
            return false;
        g_ptr_array_add(compilation.arguments,
                        g_strdup_printf("--descriptor_set_in=%s/.imports", compilation.directory));
    }
    if (compilation.directory && !run_compilation(&compilation, out, error))
        return false;
    if (!is_main_file_text)
        buffer_append_text(out, buffer_get_text(&descriptors));
    return true;
}
