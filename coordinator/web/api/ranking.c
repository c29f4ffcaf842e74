#include "coordinator/web/api/ranking.h"

#include "coordinator/web/api/slices.h"

struct ranking_entry *ranking_find_or_add(struct ranking *ranking, struct text name)
{
    uint32_t index = intern_table_add(&ranking->names, name);
    if (index * sizeof(struct ranking_entry) == ranking->ranks.size)
        buffer_append(&ranking->ranks, &(struct ranking_entry){.name = ranking->names.texts[index]},
                      sizeof(struct ranking_entry));
    return (struct ranking_entry *)ranking->ranks.bytes + index;
}

static int compare_ranks(const void *first, const void *second)
{
    const struct ranking_entry *a = first, *b = second;
    total difference = a->sums.measures[MEASURE_SALES] - b->sums.measures[MEASURE_SALES];
    return difference ? (difference < 0 ? 1 : -1) : text_compare(a->name, b->name);
}

const struct ranking_entry *ranking_sort(struct ranking *ranking)
{
    if (ranking->names.count)
        qsort(ranking->ranks.bytes, ranking->names.count, sizeof(struct ranking_entry), compare_ranks);
    return (const struct ranking_entry *)ranking->ranks.bytes;
}

void ranking_pack(const struct ranking *ranking, struct buffer *out)
{
    const struct ranking_entry *ranks = (const struct ranking_entry *)ranking->ranks.bytes;
    pack_array(out, ranking->names.count);
    for (size_t i = 0; i < ranking->names.count; i++) {
        pack_text(out, ranks[i].name);
        pack_plain(out, &ranks[i].sums, sizeof ranks[i].sums);
    }
}

void ranking_merge(struct ranking *ranking, struct unpacker *in)
{
    for (size_t count = unpack_array(in); count > 0 && !in->failed; count--) {
        struct ranking_entry *rank = ranking_find_or_add(ranking, unpack_text(in));
        struct ranking_sums sums;
        unpack_plain(in, &sums, sizeof sums);
        add_totals(&rank->sums, &sums, sizeof sums);
    }
}

void ranking_clear(struct ranking *ranking)
{
    intern_table_clear(&ranking->names);
    buffer_free(&ranking->ranks);
}
