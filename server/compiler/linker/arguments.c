// Finds which attributes the calls of each function give it, and which they leave out.
#include "server/compiler/linker/linker.h"

static unsigned *presence_slot(struct linkage *linkage, const struct function *function,
                               const char *name) {
    struct context *context = linkage->program->context;
    struct text key = {.context = context};
    text_add(&key, "%p %s", (const void *)function, name);
    void **slot = table_slot(&linkage->by_argument, key.chars, key.size);
    if (!*slot)
        *slot = allocate(context, 1, sizeof(unsigned));
    return *slot;
}

unsigned attribute_presence(struct linkage *linkage, struct message node,
                            const struct function *holder, const char *name) {
    while (message_find(&node, NODE_ATTRIBUTE)) {
        struct message attribute = field_message(&node, "AttributeProto");
        if (!string_equal(string_field(attribute, FIELD_NAME), name))
            continue;
        const char *reference = string_field(attribute, FIELD_REFERENCE);
        if (!holder || !*reference || attribute_find(&holder->defaults, reference))
            return GIVEN;
        return *presence_slot(linkage, holder, reference);
    }
    return OMITTED;
}

// Returns whether that told anything new.
static bool note_call(struct linkage *linkage, struct call_site call) {
    bool is_new = false;
    for_each (parameter, call.callee->parameters) {
        unsigned presence = attribute_presence(linkage, call.node, call.holder, parameter.name);
        unsigned *known = presence_slot(linkage, call.callee, parameter.name);
        is_new |= (presence & ~*known) != 0;
        *known |= presence;
    }
    return is_new;
}

void follow_arguments(struct linkage *linkage) {
    linkage->by_argument.context = linkage->program->context;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        check_cancelled(linkage->program->context);
        for_each (call, linkage->calls)
            has_changed |= note_call(linkage, call);
    }
}
