/* Records leave no trace in the encoding, so nested records are flattened.  A type is compiled after the
 * steps that follow it, which lets every branch of a union lead straight to them. */
#include "worker/decode/avro/plan.h"

#include "common/serde/wire.h"
#include "worker/decode/fields/typed_value.h"

/* A recursive type unrolls up to these limits. */
constexpr int PLAN_DEPTH_MAX = 24;
constexpr int PLAN_TYPES_MAX = 20'000;

enum avro_operation : uint8_t {
    STEP_END,
    STEP_UNSUPPORTED,
    STEP_SKIP_VARINT,
    STEP_SKIP_BYTES,
    STEP_SKIP_FIXED,
    STEP_SET_KIND,
    STEP_BOOLEAN,
    STEP_INTEGER,
    STEP_TIME,
    STEP_FLOAT,
    STEP_DOUBLE,
    STEP_STRING,
    STEP_ENUM,
    STEP_DECIMAL,
    STEP_UNION,
    STEP_ITEMS,
    STEP_BEGIN_LIST,
    STEP_ELEMENT, /* changes the row until the next STEP_END */
    STEP_CALL,
};

struct avro_step {
    enum avro_operation operation;
    uint8_t slot, kind;
    uint32_t count; /* of bytes, symbols or branches; for STEP_ITEMS, the index of the branch for all later
                       items */
    const struct avro_step *next;
    union {
        const struct schema_type *type;
        const struct text *symbols;
        const struct avro_step **branches;
        const struct path *list;
    };
};

static const struct avro_step end_step = {.operation = STEP_END},
                              unsupported_step = {.operation = STEP_UNSUPPORTED};

/* What a value is to the mapping. */
struct target {
    const struct path *path;                                 /* nullptr if the value is skipped */
    enum { TARGET_VALUE, TARGET_ROOT, TARGET_ELEMENT } role; /* an element's `path` is its list */
};

struct compiler {
    GPtrArray *allocations;
    int depth, type_count;
};

static const struct avro_step *add_step(struct compiler *compiler, struct avro_step step)
{
    return memcpy(plan_allocate(compiler->allocations, sizeof step), &step, sizeof step);
}

static const struct avro_step *add_skip(struct compiler *compiler, enum avro_operation operation,
                                        uint32_t size, const struct avro_step *next)
{
    if (operation == STEP_SKIP_FIXED && next->operation == operation && next->count < EVENT_SIZE_MAX)
        return add_step(
            compiler,
            (struct avro_step){.operation = operation, .count = size + next->count, .next = next->next});
    return add_step(compiler, (struct avro_step){.operation = operation, .count = size, .next = next});
}

static const struct avro_step *add_kind(struct compiler *compiler, const struct path *path,
                                        enum value_kind kind, const struct avro_step *next)
{
    if (!path || path->slot == SLOT_UNMAPPED)
        return next;
    return add_step(
        compiler,
        (struct avro_step){.operation = STEP_SET_KIND, .slot = path->slot, .kind = kind, .next = next});
}

static const struct avro_step *add_list_step(struct compiler *compiler, enum avro_operation operation,
                                             const struct path *list, const struct avro_step *next)
{
    return add_step(compiler, (struct avro_step){.operation = operation, .next = next, .list = list});
}

static const struct avro_step *compile_type(struct compiler *compiler, const struct schema_type *type,
                                            struct target target, const struct avro_step *next);

static const struct avro_step *compile_fields(struct compiler *compiler, const struct schema_type *record,
                                              const struct path *path, const struct avro_step *next)
{
    for (size_t i = record->field_count; i-- && compiler->type_count <= PLAN_TYPES_MAX;)
        next = compile_type(compiler, record->fields[i].type,
                            (struct target){.path = plan_find_child(path, record->fields[i].name)}, next);
    return compiler->type_count <= PLAN_TYPES_MAX ? next : &unsupported_step;
}

static const struct avro_step *compile_record(struct compiler *compiler, const struct schema_type *type,
                                              struct target target, const struct avro_step *next)
{
    const struct path *path = target.path;
    if (!path || target.role == TARGET_ROOT)
        return compile_fields(compiler, type, path, next);
    if (type->logical || !type->field_count)
        return &unsupported_step;
    if (!path->line)
        return add_kind(compiler, path, KIND_OBJECT, compile_fields(compiler, type, path, next));
    /* Each item of an array runs in a call of its own, after which the row is restored.  So must a lone
     * record. */
    if (target.role == TARGET_ELEMENT)
        return add_list_step(compiler, STEP_ELEMENT, path, compile_fields(compiler, type, path->line, next));
    const struct avro_step **body = plan_allocate(compiler->allocations, sizeof *body);
    *body =
        add_list_step(compiler, STEP_ELEMENT, path, compile_fields(compiler, type, path->line, &end_step));
    return add_list_step(
        compiler, STEP_BEGIN_LIST, path,
        add_step(compiler, (struct avro_step){.operation = STEP_CALL, .next = next, .branches = body}));
}

static const struct avro_step *compile_items(struct compiler *compiler, const struct schema_type *type,
                                             const struct path *path, const struct avro_step *next)
{
    if (path && type->kind == TYPE_MAP)
        return &unsupported_step;
    bool is_list = path && path->line;
    uint32_t last_index = path ? path->item_count : 0;
    const struct avro_step **bodies = plan_allocate(compiler->allocations, (last_index + 1) * sizeof *bodies);
    for (uint32_t i = 0; i <= last_index; i++) {
        struct target item = is_list ? (struct target){path, TARGET_ELEMENT}
                                     : (struct target){.path = path ? path_find_item(path, i) : nullptr};
        bodies[i] = compile_type(compiler, type->item, item, &end_step);
        if (type->kind == TYPE_MAP)
            bodies[i] = add_skip(compiler, STEP_SKIP_BYTES, 0, bodies[i]);
    }
    const struct avro_step *items =
        add_step(compiler, (struct avro_step){.operation = STEP_ITEMS,
                                              .slot = path && !is_list ? path->slot : SLOT_UNMAPPED,
                                              .count = last_index,
                                              .next = next,
                                              .branches = bodies});
    return is_list ? add_list_step(compiler, STEP_BEGIN_LIST, path, items) : items;
}

static const struct avro_step *compile_union(struct compiler *compiler, const struct schema_type *type,
                                             struct target target, const struct avro_step *next)
{
    const struct avro_step **branches =
        plan_allocate(compiler->allocations, type->field_count * sizeof *branches);
    for (size_t i = 0; i < type->field_count; i++)
        branches[i] = compile_type(compiler, type->fields[i].type, target, next);
    return add_step(compiler, (struct avro_step){
                                  .operation = STEP_UNION, .count = type->field_count, .branches = branches});
}

static const struct avro_step *compile_skipped_scalar(struct compiler *compiler,
                                                      const struct schema_type *type,
                                                      const struct avro_step *next)
{
    if (type->kind == TYPE_ZIGZAG || type->kind == TYPE_ENUM)
        return add_skip(compiler, STEP_SKIP_VARINT, 0, next);
    if (type->kind == TYPE_STRING || type->kind == TYPE_BYTES)
        return add_skip(compiler, STEP_SKIP_BYTES, 0, next);
    uint32_t size = type->kind == TYPE_BOOLEAN  ? 1
                    : type->kind == TYPE_FLOAT  ? 4
                    : type->kind == TYPE_DOUBLE ? 8
                                                : type->fixed_size;
    return add_skip(compiler, STEP_SKIP_FIXED, size, next);
}

static const struct avro_step *compile_mapped_scalar(struct compiler *compiler,
                                                     const struct schema_type *type, uint8_t slot,
                                                     const struct avro_step *next)
{
    static const enum avro_operation operations[] = {
        [TYPE_BOOLEAN] = STEP_BOOLEAN,   [TYPE_ZIGZAG] = STEP_INTEGER,   [TYPE_FLOAT] = STEP_FLOAT,
        [TYPE_DOUBLE] = STEP_DOUBLE,     [TYPE_ENUM] = STEP_ENUM,        [TYPE_STRING] = STEP_STRING,
        [TYPE_BYTES] = STEP_UNSUPPORTED, [TYPE_FIXED] = STEP_UNSUPPORTED};
    struct avro_step step = {.operation = operations[type->kind], .slot = slot, .next = next, .type = type};
    if (type->logical == LOGICAL_DECIMAL)
        step.operation = STEP_DECIMAL;
    else if (type->logical && type->kind == TYPE_ZIGZAG)
        step.operation = STEP_TIME;
    if (type->kind == TYPE_ENUM) {
        step.count = type->field_count;
        step.symbols = plan_copy_symbols(compiler->allocations, type);
        compiler->type_count += (int)type->field_count;
    }
    return add_step(compiler, step);
}

static const struct avro_step *compile_kind(struct compiler *compiler, const struct schema_type *type,
                                            struct target target, const struct avro_step *next)
{
    if (type->kind == TYPE_UNION)
        return compile_union(compiler, type, target, next);
    if (type->kind == TYPE_RECORD)
        return compile_record(compiler, type, target, next);
    if (target.role != TARGET_VALUE)
        return &unsupported_step;
    if (type->kind == TYPE_ARRAY || type->kind == TYPE_MAP)
        return compile_items(compiler, type, target.path, next);
    if (type->kind == TYPE_NULL)
        return add_kind(compiler, target.path, KIND_NULL, next);
    return target.path ? compile_mapped_scalar(compiler, type, target.path->slot, next)
                       : compile_skipped_scalar(compiler, type, next);
}

static const struct avro_step *compile_type(struct compiler *compiler, const struct schema_type *type,
                                            struct target target, const struct avro_step *next)
{
    if (compiler->depth == PLAN_DEPTH_MAX || ++compiler->type_count > PLAN_TYPES_MAX)
        return &unsupported_step;
    compiler->depth++;
    next = compile_kind(compiler, type, target, next);
    compiler->depth--;
    return next;
}

const struct avro_step *avro_compile_plan(const struct schema_type *type, const struct path *root,
                                          GPtrArray *allocations)
{
    return compile_type(&(struct compiler){.allocations = allocations}, type,
                        (struct target){root, TARGET_ROOT}, &end_step);
}

/* As avro_read_bytes(), with one bounds check for fewer than 64 bytes. */
ALWAYS_INLINE struct text read_bytes(struct wire_cursor *in)
{
    size_t encoded_size = *in->at;
    const uint8_t *start = in->at + 1;
    if (G_UNLIKELY(encoded_size & 0x81 || encoded_size / 2 >= wire_get_remaining_size(in)))
        return avro_read_bytes(in);
    in->at = start + encoded_size / 2;
    return (struct text){(const char *)start, encoded_size / 2};
}

static const uint8_t *run_steps(const struct avro_step *step, const uint8_t *at, const uint8_t *end,
                                struct slots slots, struct raw_fields *raw);

ALWAYS_INLINE bool run_items(const struct avro_step *step, struct wire_cursor *in, struct slots slots,
                             struct raw_fields *raw)
{
    size_t index = 0;
    for (uint64_t count; (count = avro_read_block_count(in));) {
        for (; count; count--, index++) {
            const uint8_t *item_end =
                run_steps(step->branches[MIN(index, step->count)], in->at, in->end, slots, raw);
            /* Items that take no bytes would make the time unbounded. */
            if (G_UNLIKELY(!item_end || item_end == in->at))
                return false;
            in->at = item_end;
        }
    }
    SLOT_KIND(slots, step->slot) = index ? KIND_ARRAY : KIND_NULL;
    return true;
}

/* Returns the end of what it read, or nullptr.  After an error the cursor reads only zeros, so the error is
 * checked once, at the end. */
static const uint8_t *run_steps(const struct avro_step *step, const uint8_t *at, const uint8_t *end,
                                struct slots slots, struct raw_fields *raw)
{
    /* Each operation has its own indirect jump, which the processor predicts better than one shared switch.
     */
    static const void *const labels[] = {[STEP_END] = &&end,
                                         [STEP_UNSUPPORTED] = &&fail,
                                         [STEP_SKIP_VARINT] = &&skip_varint,
                                         [STEP_SKIP_BYTES] = &&skip_bytes,
                                         [STEP_SKIP_FIXED] = &&skip_fixed,
                                         [STEP_SET_KIND] = &&set_kind,
                                         [STEP_BOOLEAN] = &&read_boolean,
                                         [STEP_INTEGER] = &&read_integer,
                                         [STEP_TIME] = &&read_time,
                                         [STEP_FLOAT] = &&read_float,
                                         [STEP_DOUBLE] = &&read_double,
                                         [STEP_STRING] = &&read_string,
                                         [STEP_ENUM] = &&read_enum,
                                         [STEP_DECIMAL] = &&read_decimal,
                                         [STEP_UNION] = &&choose_branch,
                                         [STEP_ITEMS] = &&read_items,
                                         [STEP_BEGIN_LIST] = &&begin_list,
                                         [STEP_ELEMENT] = &&add_element,
                                         [STEP_CALL] = &&call};
#define RUN(next_step) goto *labels[(step = (next_step))->operation]
#define RUN_NEXT_IF(condition) RUN(G_LIKELY(condition) ? step->next : &unsupported_step)

    struct wire_cursor in = {.at = at, .end = end, .is_padded = true};
    struct slots element;
    struct text bytes;
    size_t index;
    RUN(step);
skip_varint:
    wire_read_varint(&in);
    RUN(step->next);
skip_bytes:
    read_bytes(&in);
    RUN(step->next);
skip_fixed:
    wire_read_bytes(&in, step->count);
    RUN(step->next);
set_kind:
    SLOT_KIND(slots, step->slot) = step->kind;
    RUN(step->next);
read_boolean:
    SLOT_KIND(slots, step->slot) = wire_read_little_endian(&in, 1) ? KIND_TRUE : KIND_FALSE;
    RUN(step->next);
read_integer:
    slot_store_integer(slots, step->slot, KIND_INTEGER, wire_read_zigzag(&in));
    RUN(step->next);
read_time:
    RUN_NEXT_IF(slot_store_time(slots, step->slot, step->type->logical,
                                logical_time_to_us(step->type, wire_read_zigzag(&in))));
read_float:
    slot_store_real(slots, step->slot, KIND_FLOAT, wire_decode_real(wire_read_little_endian(&in, 4), true));
    RUN(step->next);
read_double:
    slot_store_real(slots, step->slot, KIND_DOUBLE, wire_decode_real(wire_read_little_endian(&in, 8), false));
    RUN(step->next);
read_string:
    slot_store_text(slots, step->slot, read_bytes(&in));
    RUN(step->next);
read_enum:
    if (!avro_read_index(&in, step->count, &index))
        return nullptr;
    slot_store_text(slots, step->slot, step->symbols[index]);
    RUN(step->next);
read_decimal:
    bytes = step->type->kind == TYPE_FIXED ? wire_read_bytes(&in, step->type->fixed_size) : read_bytes(&in);
    RUN_NEXT_IF(slot_store_decimal_bytes(slots, step->slot, bytes, step->type->scale));
choose_branch:
    /* A branch resolves sooner than a load whose address depends on the input. */
    if (G_LIKELY(in.at < in.end && step->count == 2)) {
        if (*in.at == 0) {
            in.at++;
            RUN(step->branches[0]);
        }
        if (*in.at == 2) { /* 1, in zigzag encoding */
            in.at++;
            RUN(step->branches[1]);
        }
    }
    RUN(avro_read_index(&in, step->count, &index) ? step->branches[index] : &unsupported_step);
read_items:
    RUN_NEXT_IF(run_items(step, &in, slots, raw));
begin_list:
    path_begin_list(step->list, raw, slots);
    RUN(step->next);
add_element:
    if (!path_add_element(step->list, raw, &element))
        return nullptr;
    slots = element;
    RUN(step->next);
call:
    in.at = run_steps(step->branches[0], in.at, end, slots, raw);
    RUN_NEXT_IF(in.at);
end:
    return in.error ? nullptr : in.at;
fail:
    return nullptr;
#undef RUN_NEXT_IF
#undef RUN
}

row_mask avro_run_plan(const struct avro_step *plan, const struct record *records, size_t header_size,
                       row_mask rows, struct raw_fields *raw)
{
    EACH_ROW (row, rows) {
        const uint8_t *start = (const uint8_t *)records[row].bytes, *end = start + records[row].size;
        raw_fields_select(raw, row);
        if (G_UNLIKELY(run_steps(plan, start + header_size, end, raw->event, raw) != end))
            rows &= ~ROW_BIT(row);
    }
    return rows;
}
