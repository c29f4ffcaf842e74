#include "coordinator/daemon/dimension/decimal_marks.h"

constexpr size_t GROUP_DIGIT_COUNT = 3;

/* Returns the last point or comma between two digits, or nullptr.  `*is_ambiguous` is set if it could also
 * group thousands. */
static const char *find_last_mark(struct text cell, bool *is_ambiguous)
{
    const char *end = cell.bytes + cell.size;
    while (end > cell.bytes && !g_ascii_isdigit(end[-1]))
        end--;
    const char *fraction = end;
    while (fraction > cell.bytes && g_ascii_isdigit(fraction[-1]))
        fraction--;
    if (fraction - cell.bytes < 2 || (fraction[-1] != '.' && fraction[-1] != ',') ||
        !g_ascii_isdigit(fraction[-2]))
        return nullptr;
    const char *mark = fraction - 1, *first_digit = cell.bytes;
    while (!g_ascii_isdigit(*first_digit))
        first_digit++;
    if (memchr(first_digit, *mark, mark - first_digit)) /* a repeated mark groups thousands */
        return nullptr;
    *is_ambiguous = end - fraction == GROUP_DIGIT_COUNT &&
                    (size_t)(mark - first_digit) <= GROUP_DIGIT_COUNT && *first_digit != '0';
    return mark;
}

void decimal_marks_add_cell(struct decimal_marks *marks, struct text cell)
{
    bool is_ambiguous;
    const char *mark = find_last_mark(cell, &is_ambiguous);
    if (mark && !is_ambiguous)
        *(*mark == ',' ? &marks->has_comma : &marks->has_point) = true;
}

size_t decimal_marks_resolve_cell(struct decimal_marks marks, char *cell, size_t size)
{
    bool is_ambiguous;
    char *mark = (char *)find_last_mark((struct text){cell, size}, &is_ambiguous);
    if (!mark || !is_ambiguous || marks.has_comma == marks.has_point) {
        /* With both marks in the column, 1,299 is an error in a table, and so 1.299 must be. */
        if (mark && is_ambiguous && marks.has_comma)
            *mark = ',';
        return size;
    }
    if (*mark == (marks.has_comma ? ',' : '.')) {
        *mark = '.';
        return size;
    }
    memmove(mark, mark + 1, cell + size - (mark + 1));
    return size - 1;
}
