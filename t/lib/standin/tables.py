"""BigQuery's datasets and tables over REST, and the rules by which a table takes changes."""

import json
import re
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from web import DropConnection, make_error_reply

TYPES = {"STRING", "INTEGER", "TIMESTAMP", "NUMERIC", "BIGNUMERIC", "FLOAT"}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class InvalidRequest(Exception):
    pass


def require(condition, violation):
    if not condition:
        raise InvalidRequest(violation)


class Table:
    def __init__(self, resource):
        self.resource = {}
        self.patch({**resource, "type": "TABLE", "creationTime": str(time.time_ns() // 1_000_000)})
        self.columns = {field["name"].lower(): field for field in resource["schema"]["fields"]}
        key = resource.get("tableConstraints", {}).get("primaryKey", {}).get("columns", [])
        self.key = [name.lower() for name in key]
        self.partition = resource.get("timePartitioning", {}).get("field")
        self.rows = {}
        clustering = resource.get("clustering", {}).get("fields", [])
        require(all(field["type"] in TYPES for field in self.columns.values()), "unknown type")
        require(
            not any(name.startswith("_change_") for name in self.columns), "a pseudo-column in the schema"
        )
        require(len(clustering) <= 4 and {*clustering, *self.key} <= {*self.columns}, "bad key or clustering")
        require(not self.partition or self.columns[self.partition]["type"] == "TIMESTAMP", "bad partitioning")

    def patch(self, changes):
        """Validates maxStaleness and then discards it, as BigQuery has been observed to."""
        staleness = changes.get("maxStaleness", "0-0 0 0:0:0")
        require(re.fullmatch(r"\d+-\d+ \d+ \d+:[1-5]?\d:[1-5]?\d", staleness), "bad interval")
        if "schema" in changes and self.resource:
            old_fields, new_fields = self.resource["schema"]["fields"], changes["schema"]["fields"]
            require(new_fields[: len(old_fields)] == old_fields, "a field was removed or changed")
            require(all(f["mode"] == "NULLABLE" for f in new_fields[len(old_fields) :]), "a required field")
            self.columns = {field["name"].lower(): field for field in new_fields}
        self.resource |= {name: value for name, value in changes.items() if name != "maxStaleness"}

    def format_value(self, name, value):
        match self.columns[name]["type"]:
            case "TIMESTAMP":
                instant = EPOCH + timedelta(microseconds=value)
                days_ahead = (instant - datetime.now(UTC)).days
                require(name != self.partition or -3653 <= days_ahead <= 366, "outside the partitions")
                return instant.isoformat().replace("+00:00", "Z")
            case "NUMERIC" | "BIGNUMERIC":
                require(re.fullmatch(r"-?\d{1,29}(\.\d{1,9})?", value), "not a NUMERIC")
                return f"{Decimal(value):.4f}"
            case "STRING":
                require(isinstance(value, str), "not UTF-8")
        return str(value)

    def read_change(self, fields):
        """Returns the key, the sequence number and the row."""
        require(fields.pop("_change_type", None) == "UPSERT", "not an upsert")
        sequence = fields.pop("_change_sequence_number", "")
        require(re.fullmatch(r"[0-9A-Fa-f]{1,16}(/[0-9A-Fa-f]{1,16}){0,3}", sequence), "bad sequence number")
        for name, column in self.columns.items():
            require(name in fields or column.get("mode") != "REQUIRED", f"{name} is required")
        row = dict.fromkeys(self.columns) | {
            name: self.format_value(name, value) for name, value in fields.items()
        }
        return tuple(row[name] for name in self.key), [int(part, 16) for part in sequence.split("/")], row

    def apply(self, changes):
        for key, sequence, row in changes:
            if key not in self.rows or sequence >= self.rows[key][0]:
                self.rows[key] = sequence, row


class Catalog:
    """The project "shop", which starts with the dataset "tills"."""

    def __init__(self, script, tokens):
        self.script, self.tokens = script, tokens
        self.datasets, self.tables = {"tills": {}}, {}
        self.query_results = []
        self.down = False

    def insert(self, dataset, resource):
        reference = resource["tableReference"]
        require((reference["projectId"], reference["datasetId"]) == ("shop", dataset), "wrong reference")
        if (dataset, reference["tableId"]) in self.tables:
            return make_error_reply(409, "duplicate", "Already Exists")
        table = self.tables[dataset, reference["tableId"]] = Table(resource)
        return 200, table.resource

    def get_query_page(self, job_id, token):
        """Returns two rows a page, so that every listing takes several."""
        rows, start = self.query_results[int(job_id)], int(token)
        page = {"jobComplete": True, "rows": [{"f": [{"v": row}]} for row in rows[start : start + 2]]}
        if start + 2 < len(rows):
            page["pageToken"] = str(start + 2)
        return 200, page | {"jobReference": {"jobId": job_id, "location": "EU"}}

    def run_query(self, body):
        """The only two statements that a sink needs.  A fault of the subject "query" refuses it."""
        self.script.seen["query"].append(body["query"])
        if fault := self.script.next_fault("query"):
            return make_error_reply(fault["status"], fault["reason"], fault["reason"])
        listing_pattern = r"SELECT TO_JSON_STRING\((\w+)\) FROM `shop\.(\w+)\.([^`]+)` AS \1( WHERE .*)?"
        if listing := re.fullmatch(listing_pattern, body["query"]):
            rows = self.tables[listing[2], listing[3]].rows.values()
            self.query_results.append([json.dumps(row) for _, row in rows])
            job = {"jobId": str(len(self.query_results) - 1), "location": "EU"}
            return 200, {"jobComplete": False, "jobReference": job}
        pattern = r"ALTER TABLE `shop\.(\w+)\.([^`]+)` SET OPTIONS \(max_staleness = INTERVAL (\d+) SECOND\)"
        statement = re.fullmatch(pattern, body["query"])
        if not statement or body.get("useLegacySql") is not False:
            return make_error_reply(400, "invalidQuery", "Syntax error")
        interval = timedelta(seconds=int(statement[3]))
        clock = f"{interval.seconds // 3600}:{interval.seconds // 60 % 60}:{interval.seconds % 60}"
        self.tables[statement[1], statement[2]].resource["maxStaleness"] = f"0-0 {interval.days} {clock}"
        return 200, {"jobComplete": True}

    def serve(self, method, path, body):
        match method, path:
            case "POST", []:
                self.datasets[body["datasetReference"]["datasetId"]] = body
                return 200, body
            case "GET", [dataset] if dataset in self.datasets:
                return 200, self.datasets[dataset]
            case "POST", [dataset, "tables"] if dataset in self.datasets:
                return self.insert(dataset, body)
            case "GET" | "PATCH", [dataset, "tables", name] if (dataset, name) in self.tables:
                self.tables[dataset, name].patch(body)
                return 200, self.tables[dataset, name].resource
        return make_error_reply(404, "notFound", "Not found")

    def route(self, request):
        body = json.loads(request.body or "{}")
        match request.method, request.path:
            case "GET", ["control", "rows", name]:
                table = self.tables.get(("tills", name))
                return 200, [row for _, row in table.rows.values()] if table else []
            case "GET", ["control", "catalog"]:
                tables = {
                    f"{dataset}.{name}": table.resource for (dataset, name), table in self.tables.items()
                }
                return 200, {"datasets": self.datasets, "tables": tables}
            case "POST", ["control", "create"]:
                return self.insert("tills", body)
            case "POST", ["control", "drop", name]:
                return 200, self.tables.pop(("tills", name)).resource
            case "POST", ["bigquery", "v2", "projects", "shop", "queries"]:
                return self.tokens.check_request(request) or self.run_query(body)
            case "GET", ["bigquery", "v2", "projects", "shop", "queries", job_id]:
                token = request.query.get("pageToken", 0)
                return self.tokens.check_request(request) or self.get_query_page(job_id, token)
            case method, ["bigquery", "v2", "projects", "shop", "datasets", *path]:
                if self.down:
                    raise DropConnection
                if error_reply := self.tokens.check_request(request):
                    return error_reply
                self.script.seen["rest"].append(time.monotonic())
                if fault := self.script.next_fault("rest"):
                    return make_error_reply(fault["status"], fault["reason"], fault["reason"])
                try:
                    require(not body or request.headers["Content-Type"] == "application/json", "not JSON")
                    return self.serve(method, path, body)
                except InvalidRequest as violation:
                    return make_error_reply(400, "invalid", str(violation))
