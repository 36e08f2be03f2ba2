// Serves gRPC's reflection, in v1 and v1alpha, whose messages are the same.
#include "proto/reflection.pb.h"
#include "server/rpc/descriptors.h"
#include "server/rpc/methods.h"

static void send_response(struct call *call,
                          const grpc_reflection_v1_ServerReflectionRequest *request,
                          grpc_reflection_v1_ServerReflectionResponse *response) {
    response->valid_host = request->host;
    response->has_original_request = true;
    response->original_request = *request;
    call_send(call, grpc_reflection_v1_ServerReflectionResponse_fields, response);
}

static void send_error(struct call *call, const grpc_reflection_v1_ServerReflectionRequest *request,
                       enum grpc_status status, const char *text) {
    grpc_reflection_v1_ServerReflectionResponse response = {
        .which_message_response = grpc_reflection_v1_ServerReflectionResponse_error_response_tag,
        .message_response.error_response = {(int32_t)status, wire_string(text)},
    };
    send_response(call, request, &response);
}

static void send_services(struct call *call,
                          const grpc_reflection_v1_ServerReflectionRequest *request) {
    const grpc_reflection_v1_ServiceResponse services[] = {
        {wire_string("kiln.v1.Compiler")},
        {wire_string("kiln.v1.Cache")},
        {wire_string("grpc.health.v1.Health")},
        {wire_string("grpc.reflection.v1.ServerReflection")},
        {wire_string("grpc.reflection.v1alpha.ServerReflection")},
    };
    grpc_reflection_v1_ServerReflectionResponse response = {
        .which_message_response =
            grpc_reflection_v1_ServerReflectionResponse_list_services_response_tag,
        .message_response.list_services_response.service =
            WIRE_LIST(services, sizeof services / sizeof *services),
    };
    send_response(call, request, &response);
}

static void send_file(struct call *call, const grpc_reflection_v1_ServerReflectionRequest *request,
                      struct wire_bytes descriptor) {
    grpc_reflection_v1_ServerReflectionResponse response = {
        .which_message_response =
            grpc_reflection_v1_ServerReflectionResponse_file_descriptor_response_tag,
        .message_response.file_descriptor_response.file_descriptor_proto =
            WIRE_LIST(&descriptor, 1),
    };
    if (descriptor.data)
        send_response(call, request, &response);
    else
        send_error(call, request, GRPC_NOT_FOUND, "the daemon has no such file or symbol");
}

// No message has extensions, so the list is always empty.
static void send_extensions(struct call *call,
                            const grpc_reflection_v1_ServerReflectionRequest *request) {
    struct wire_bytes type = request->all_extension_numbers_of_type;
    grpc_reflection_v1_ServerReflectionResponse response = {
        .which_message_response =
            grpc_reflection_v1_ServerReflectionResponse_all_extension_numbers_response_tag,
        .message_response.all_extension_numbers_response.base_type_name = type,
    };
    if (descriptor_by_symbol(type).data)
        send_response(call, request, &response);
    else
        send_error(call, request, GRPC_NOT_FOUND, "the daemon has no such type");
}

static void answer(struct call *call, struct wire_bytes message) {
    grpc_reflection_v1_ServerReflectionRequest request;
    if (!wire_decode(message, grpc_reflection_v1_ServerReflectionRequest_fields, &request))
        call_finish(call, GRPC_INVALID_ARGUMENT, "a ServerReflectionRequest is malformed");
    else if (!call_has_room(call))
        call_finish(call, GRPC_RESOURCE_EXHAUSTED, "too many answers are waiting to be read");
    else if (request.list_services.data)
        send_services(call, &request);
    else if (request.file_by_filename.data)
        send_file(call, &request, descriptor_by_file_name(request.file_by_filename));
    else if (request.file_containing_symbol.data)
        send_file(call, &request, descriptor_by_symbol(request.file_containing_symbol));
    else if (request.all_extension_numbers_of_type.data)
        send_extensions(call, &request);
    else if (request.has_file_containing_extension)
        send_error(call, &request, GRPC_NOT_FOUND, "the daemon has no extensions");
    else
        send_error(call, &request, GRPC_INVALID_ARGUMENT, "the request asks for nothing");
}

static void end_input(struct call *call) {
    call_finish(call, GRPC_OK, "");
}

// Tools keep this stream open while they make other calls.
static void refuse_if_draining(struct call *call) {
    if (call->connection->server->phase == SERVER_DRAINING)
        call_finish(call, GRPC_UNAVAILABLE, STOPPING_MESSAGE);
}

#define REFLECTION_METHOD(version)                                                    \
    {                                                                                 \
        .path = "/grpc.reflection." version ".ServerReflection/ServerReflectionInfo", \
        .open = refuse_if_draining, .receive = answer, .end_input = end_input,        \
        .drain = refuse_if_draining, .right = RIGHT_READ,                             \
    }

const struct method reflection_methods[] = {
    REFLECTION_METHOD("v1"),
    REFLECTION_METHOD("v1alpha"),
    {0},
};
