/* The signatures of the refused file types, and the command that converts each. */
#include "common/input/file_type.h"

#include "common/base/log.h"

#define SIGNATURE(offset, bytes) offset, {bytes, sizeof(bytes) - 1}

/* In a command, FILE stands for the quoted path.  The first match applies. */
static const struct file_type {
    size_t offset;
    struct text signature;
    const char *extension; /* if not nullptr, the path must end in it too */
    const char *name, *command;
} refused_types[] = {
    {SIGNATURE(0, "PAR1\x15"), nullptr, "a Parquet file",
     "python3 -c 'import sys, pandas; pandas.read_parquet(sys.argv[1]).to_csv(\"events.csv\", index=False)' "
     "FILE"},
    {SIGNATURE(0, "ORC"), ".orc", "an ORC file",
     "python3 -c 'import sys, pandas; pandas.read_orc(sys.argv[1]).to_csv(\"events.csv\", index=False)' "
     "FILE"},
    {SIGNATURE(0, "PK\3\4"), ".xlsx", "an xlsx workbook",
     "python3 -c 'import sys, pandas; pandas.read_excel(sys.argv[1]).to_csv(\"events.csv\", index=False)' "
     "FILE"},
    {SIGNATURE(0, "PK\3\4"), nullptr, "a zip archive", "unzip FILE -d events"},
    {SIGNATURE(257, "ustar\0"), nullptr, "a tar archive", "mkdir events && tar -xf FILE -C events"},
    {SIGNATURE(257, "ustar  \0"), nullptr, "a tar archive", "mkdir events && tar -xf FILE -C events"},
    {SIGNATURE(4, "1AY&SY"), nullptr, "a bzip2 file", "bunzip2 FILE"},
    {SIGNATURE(0, "\xfd"
                  "7zXZ\0"),
     nullptr, "an xz file", "unxz FILE"},
};

static bool matches_type(const struct file_type *type, struct text head, const char *path)
{
    g_autofree char *lower_path = type->extension ? g_ascii_strdown(path, -1) : nullptr;
    return head.size >= type->offset + type->signature.size &&
           memcmp(head.bytes + type->offset, type->signature.bytes, type->signature.size) == 0 &&
           (!type->extension || g_str_has_suffix(lower_path, type->extension));
}

bool file_type_check(struct text head, const char *path, GError **error)
{
    for (const struct file_type *type = refused_types; type < refused_types + G_N_ELEMENTS(refused_types);
         type++) {
        if (!matches_type(type, head, path))
            continue;
        g_autoptr(GString) command = g_string_new(type->command);
        g_autofree char *quoted_path = g_shell_quote(path);
        g_string_replace(command, "FILE", quoted_path, 1);
        return error_set(error, "cannot read \"%s\": it is %s. Convert it with: %s", path, type->name,
                         command->str);
    }
    return true;
}
