/* Lists the currencies whose minor unit is not a hundredth. */
#include "worker/decode/fields/currency.h"

#include <glib.h>

constexpr int CODE_SIZE = 3;

#define CODE(a, b, c) ((a) << 16 | (b) << 8 | (c))

int currency_get_minor_places(struct text code)
{
    if (code.size != CODE_SIZE)
        return -1;
    int packed = 0;
    for (size_t i = 0; i < CODE_SIZE; i++) {
        if (!g_ascii_isalpha(code.bytes[i]))
            return -1;
        packed = packed << 8 | (code.bytes[i] & ~0x20);
    }
    switch (packed) {
    case CODE('B', 'I', 'F'):
    case CODE('C', 'L', 'P'):
    case CODE('D', 'J', 'F'):
    case CODE('G', 'N', 'F'):
    case CODE('I', 'S', 'K'):
    case CODE('J', 'P', 'Y'):
    case CODE('K', 'M', 'F'):
    case CODE('K', 'R', 'W'):
    case CODE('P', 'Y', 'G'):
    case CODE('R', 'W', 'F'):
    case CODE('U', 'G', 'X'):
    case CODE('U', 'Y', 'I'):
    case CODE('V', 'N', 'D'):
    case CODE('V', 'U', 'V'):
    case CODE('X', 'A', 'F'):
    case CODE('X', 'O', 'F'):
    case CODE('X', 'P', 'F'):
        return 0;
    case CODE('B', 'H', 'D'):
    case CODE('I', 'Q', 'D'):
    case CODE('J', 'O', 'D'):
    case CODE('K', 'W', 'D'):
    case CODE('L', 'Y', 'D'):
    case CODE('O', 'M', 'R'):
    case CODE('T', 'N', 'D'):
        return 3;
    case CODE('C', 'L', 'F'):
    case CODE('U', 'Y', 'W'):
        return 4;
    default:
        return 2;
    }
}

int64_t currency_scale_minor_amount(int64_t amount, int minor_places)
{
    int64_t divisor = 1;
    for (int i = 0; i < minor_places + MINOR_GUARD_PLACES; i++)
        divisor *= 10;
    return (int64_t)divide_rounded(amount, divisor);
}
