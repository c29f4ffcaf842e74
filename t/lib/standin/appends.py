"""AppendRows on Google's published message types.  It is stricter than the service: whatever a sink should
never send ends the call, and is recorded as a violation.

A fault has a `code` and perhaps `retry_ms` or `storage_error`.  By subject:
  call    the fault ends the call before any request is read
  append  the fault ends the call, unless `in_reply`.  With `written` the rows are applied first.
          With `hold`, that many requests must arrive before the first is answered.
  row     rows of the fault's `category` are refused
"""

import re
import time
from itertools import chain, islice
from urllib.parse import unquote

import grpc
from google.cloud.bigquery_storage_v1 import types
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.rpc import code_pb2, error_details_pb2, status_pb2
from grpc_status import rpc_status
from tables import InvalidRequest, require

Request, Response = types.AppendRowsRequest.pb(), types.AppendRowsResponse.pb()
Field = descriptor_pb2.FieldDescriptorProto

REQUEST_SIZE_MAX = 10_000_000
WIRE_TYPES = {"INTEGER": Field.TYPE_INT64, "TIMESTAMP": Field.TYPE_INT64}
PSEUDO_COLUMNS = {"_change_type": {"type": "STRING"}, "_change_sequence_number": {"type": "STRING"}}


def make_status(code, message="injected", retry_ms=0, storage_error=None, **_):
    status = status_pb2.Status(code=code_pb2.Code.Value(code), message=message)
    if retry_ms:
        advice = error_details_pb2.RetryInfo()
        advice.retry_delay.FromMilliseconds(retry_ms)
        status.details.add().Pack(advice)
    if storage_error:
        status.details.add().Pack(types.StorageError.pb()(code=storage_error))
    return status


def abort(context, *arguments, **fault):
    context.abort_with_status(rpc_status.to_status(make_status(*arguments, **fault)))


def make_row_class(descriptor, table):
    require(table.key and table.resource.get("clustering"), "upserts need a key and clustering")
    columns = table.columns | PSEUDO_COLUMNS
    for field in descriptor.field:
        require(field.name.lower() in columns, f"the table has no column {field.name}")
        expected_type = WIRE_TYPES.get(columns[field.name.lower()]["type"], Field.TYPE_STRING)
        require(
            field.type == expected_type and field.label != Field.LABEL_REPEATED,
            f"{field.name} has the wrong type",
        )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorProto(name="row.proto", syntax="proto2", message_type=[descriptor]))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.name))


class Appends:
    def __init__(self, script, tokens, catalog):
        self.script, self.tokens, self.catalog = script, tokens, catalog

    def handler(self):
        method = grpc.stream_stream_rpc_method_handler(
            self.call, Request.FromString, Response.SerializeToString
        )
        service = "google.cloud.bigquery.storage.v1.BigQueryWrite"
        return grpc.method_handlers_generic_handler(service, {"AppendRows": method})

    def call(self, requests, context):
        headers = dict(context.invocation_metadata())
        self.script.seen["call"].append({**headers, "at": time.monotonic()})
        if not self.tokens.is_authorized(headers.get("authorization")):
            abort(context, "UNAUTHENTICATED", "invalid credentials")
        if fault := self.script.next_fault("call"):
            abort(context, **fault)
        try:
            if first := next(requests, None):
                yield from self.handle_requests(first, requests, headers, context)
        except InvalidRequest as violation:
            self.script.seen["violation"].append(str(violation))
            abort(context, "INVALID_ARGUMENT", str(violation))

    def handle_requests(self, first, requests, headers, context):
        stream = first.write_stream
        table_match = re.fullmatch("projects/shop/datasets/([^/]+)/tables/([^/]+)/streams/_default", stream)
        require(table_match, "not a default stream")
        require(unquote(headers.get("x-goog-request-params", "")) == f"write_stream={stream}", "bad routing")
        require(first.proto_rows.HasField("writer_schema"), "no descriptor in the first request")
        table = self.catalog.tables.get(table_match.groups())
        rows = table and make_row_class(first.proto_rows.writer_schema.proto_descriptor, table)
        requests = chain([first], requests)
        while request := next(requests, None):
            if not table:
                abort(context, "PERMISSION_DENIED", "Permission denied on the resource (or it may not exist)")
            if self.catalog.tables.get(table_match.groups()) is not table:
                abort(context, "NOT_FOUND", "no such table")
            require(request.write_stream in ("", stream), "another stream on the same call")
            fault = self.script.next_fault("append")
            requests = chain(list(islice(requests, fault.get("hold", 1) - 1)), requests)
            if "code" not in fault or fault.get("written"):
                response = self.append(request, table, rows)
            if "code" in fault and not fault.get("in_reply"):
                abort(context, **fault)
            yield Response(error=make_status(**fault)) if "code" in fault else response

    def append(self, request, table, row_type):
        serialized = request.proto_rows.rows.serialized_rows
        require(not request.HasField("offset"), "an offset on the default stream")
        require(serialized and request.ByteSize() < REQUEST_SIZE_MAX, "an empty or oversized request")
        decoded = (row_type.FromString(row).ListFields() for row in serialized)
        changes = [table.read_change({field.name.lower(): value for field, value in row}) for row in decoded]
        require(len({key for key, *_ in changes}) == len(changes), "a key twice in one request")

        rejected_categories = {fault["category"] for fault in self.script.faults["row"]}
        bad = [index for index, (*_, row) in enumerate(changes) if row.get("category") in rejected_categories]
        if bad:
            errors = [{"index": index, "code": "FIELDS_ERROR", "message": "not wanted"} for index in bad]
            return Response(error=make_status("INVALID_ARGUMENT", "see the rows"), row_errors=errors)
        table.apply(changes)
        self.script.seen["append"].append(len(changes))
        return Response(append_result={})
