"""Runs bqemulator on the REST and gRPC ports that are named, with two changes.  It downloads no DuckDB
extension, as nothing here uses geography or Avro; and it keeps a table's key, which it would forget."""

import sys

from bqemulator.api.routes import tables
from bqemulator.config import Settings
from bqemulator.server import run_forever
from bqemulator.storage.engine import DuckDBEngine

constraints = {}
read_table, write_table = tables._rest_to_table_meta, tables._table_to_rest


def read_with_key(project_id, dataset_id, body, *arguments, **options):
    if "tableConstraints" in body:  # a PATCH has only the members that change
        constraints[body["tableReference"]["tableId"]] = body["tableConstraints"]
    return read_table(project_id, dataset_id, body, *arguments, **options)


tables._rest_to_table_meta = read_with_key
tables._table_to_rest = lambda table: write_table(table) | {"tableConstraints": constraints[table.table_id]}
DuckDBEngine._load_spatial = lambda engine: engine.execute("SET autoinstall_known_extensions = false")

rest_port, grpc_port = map(int, sys.argv[1:])
run_forever(
    Settings(
        rest_host="127.0.0.1",
        rest_port=rest_port,
        grpc_host="127.0.0.1",
        grpc_port=grpc_port,
        enable_format_extensions=False,
    )
)
