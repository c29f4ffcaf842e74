/* A number under each decimal mark.  The fast path must agree with the general one. */
#include "t/unit/decode.h"
#include "worker/decode/fields/money.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autofree char *padded = copy_with_padding((struct text){(const char *)bytes, size});
    struct text text = {padded, size};
    for (enum decimal_mark mark = MARK_AUTO; mark <= MARK_COMMA; mark++) {
        struct number number;
        int64_t general, fast;
        bool read = !number_parse(text, mark, &number) && number_round(&number, DECIMAL_PLACES, &general);
        if (number_parse_fast(text, mark, false, false, &fast))
            g_assert(read && fast == general);
        struct number money;
        bool is_money = !money_parse(text, mark, true, &money);
        g_assert(!read || (is_money && number_round(&money, DECIMAL_PLACES, &fast) && fast == general));
        if (number_parse_fast(text, mark, true, true, &fast) && mark == MARK_AUTO)
            g_assert(money_get_mark_evidence(text) != EVIDENCE_AMBIGUOUS &&
                     money_get_mark_evidence(text) != EVIDENCE_COMMA);
        if (!read)
            continue;
        struct number cube = number;
        for (int factors = 1; factors < NUMBER_FACTORS_MAX; factors++)
            number_multiply(&cube, &number);
        number_round(&cube, DECIMAL_PLACES, &general);
    }
    return 0;
}
