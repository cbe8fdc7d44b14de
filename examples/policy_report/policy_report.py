"""Answers a question from three policy records. DEFECT switches on a fault that every shape check passes."""

import json
import os
import re
import statistics
import sys

import whichspan

QUESTION = "How long are drafts kept, and who approves exports?"
DEFECTS = ("none", "dropped_record", "wrong_number", "swapped_order", "averaged_confidence")
RECORDS = {
    "refunds": "Refunds are paid within 14 days of the request.",
    "export": "Exports are approved by the video lead.",
    "retention": "Drafts are kept for 30 days, and published files for 365 days.",
}
HIGH_CONFIDENCE = 0.7


def defect():
    return os.environ.get("DEFECT", "none")


@whichspan.tool
def retrieve(question):
    records = dict(RECORDS)
    assert all(isinstance(text, str) for text in records.values())
    return records


@whichspan.step
def filter_records(records):
    topics = ["export"] if defect() == "dropped_record" else ["retention", "export"]
    kept = {topic: records[topic] for topic in topics}
    assert kept
    return kept


@whichspan.step
def structure(records):
    facts = {}
    if "retention" in records:
        periods = re.findall(r"(\d+) days", records["retention"])
        days = int(periods[-1 if defect() == "wrong_number" else 0])
        facts["retention_days"] = {"value": days, "evidence": "retention", "confidence": 0.92}
    if "export" in records:
        approver = re.search(r"by the (.+)\.", records["export"])[1]
        facts["export_approval"] = {"value": approver, "evidence": "export", "confidence": 0.58}
    if defect() == "swapped_order":
        facts = dict(sorted(facts.items()))
    assert all(fact["evidence"] in records and 0 <= fact["confidence"] <= 1 for fact in facts.values())
    return facts


@whichspan.step
def write_report(facts):
    values = [fact["value"] for fact in facts.values()] + [None]
    scores = [fact["confidence"] for fact in facts.values()]
    overall = statistics.mean(scores) if defect() == "averaged_confidence" else min(scores)
    report = {
        "retention_days": values[0],
        "export_approval": values[1],
        "evidence": [fact["evidence"] for fact in facts.values()],
        "scores": scores,
        "confidence": "high" if overall >= HIGH_CONFIDENCE else "low",
    }
    assert report["evidence"]
    return report


@whichspan.run
def answer(question):
    return write_report(structure(filter_records(retrieve(question))))


if __name__ == "__main__":
    if defect() not in DEFECTS:
        sys.exit(f"DEFECT should be one of: {', '.join(DEFECTS)}")
    whichspan.instrument()
    try:
        print(json.dumps(answer(QUESTION)))
    except whichspan.ContractViolation as violation:
        sys.exit(f"No report: {violation}")
