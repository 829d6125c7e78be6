"""The published JSON Schema of the run record. `python -m adx_reports.schema` writes it again."""

import json
from pathlib import Path

import msgspec

from adx_reports.record import FORMAT, RunRecord

PATH = Path(__file__).with_name("record.schema.json")


def generate() -> str:
    schema = msgspec.json.schema(RunRecord)
    schema["$defs"]["RunRecord"]["properties"]["format"] = {"const": FORMAT}
    heading = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "adx-conformance run record",
    }
    return json.dumps(heading | schema, indent=2) + "\n"


if __name__ == "__main__":
    PATH.write_text(generate(), encoding="utf-8")
