"""Every report that a test reads is held to the published schema."""

import json

from .cluster import ROOT


def validated(report):
    import jsonschema  # the demo runs without it

    jsonschema.Draft202012Validator(json.loads((ROOT / "docs/report.schema.json").read_text())).validate(report)
    return report
