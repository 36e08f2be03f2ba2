// Lists of the opsets that a model or a function imports.
#include "server/compiler/linker/linker.h"

struct opset *find_opset(struct opsets opsets, const char *domain) {
    for (size_t i = 0; i < opsets.count; i++)
        if (string_equal(opsets.at[i].domain, domain))
            return &opsets.at[i];
    return NULL;
}

void add_opset(struct context *context, struct opsets *opsets, struct opset opset) {
    if (!find_opset(*opsets, opset.domain))
        push(context, opsets, opset);
}

void raise_opset(struct context *context, struct opsets *opsets, struct opset opset) {
    add_opset(context, opsets, opset);
    struct opset *known = find_opset(*opsets, opset.domain);
    known->version = opset.version > known->version ? opset.version : known->version;
}

struct opsets list_opsets(struct message owner, uint32_t field) {
    const struct table *versions = read_opsets(owner, field);
    struct opsets opsets = {0};
    while (message_find(&owner, field)) {
        const char *domain =
            domain_field(field_message(&owner, "OperatorSetIdProto"), OPSET_DOMAIN);
        const int64_t *version = table_find(versions, domain, strlen(domain));
        add_opset(owner.context, &opsets, (struct opset){domain, *version});
    }
    return opsets;
}
