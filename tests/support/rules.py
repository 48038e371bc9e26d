"""Rules and records for the tests of ingest."""

import json

EVENT = (
    'package event\n\nsrc contains {"parser": "json", "schema": "app"} if endswith(input.cs.name, ".json")\n'
)
SCHEMA = """package schema.app

log contains row if {
	row := object.union({"dataset": "logs", "table": "app", "timestamp": 1773050400}, input)
}
"""


def write_rules(folder, event=EVENT, schema=SCHEMA):
    """The default rules make one row of each record, and fill in the dataset, table and timestamp."""
    folder.mkdir(exist_ok=True)
    (folder / "event.rego").write_text(event)
    (folder / "schema.rego").write_text(schema)
    return folder


def as_lines(*rows):
    return "\n".join(json.dumps(row if "data" in row else {"data": row}) for row in rows).encode()
