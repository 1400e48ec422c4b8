# A Guest's program. It reads `inputs`, runs in its copy of the workspace, and sets `result`.
# ruff: noqa: F821
import csv
from collections import defaultdict
from decimal import Decimal

amounts = defaultdict(list)
with open(inputs["file"], newline="", encoding="utf-8-sig") as file:
    for row in csv.DictReader(file):
        amounts[row[inputs["group_by"]]].append(int(row["units"]) * Decimal(row["unit_price"]))

result = {group: {"orders": len(values), "revenue": str(sum(values))} for group, values in sorted(amounts.items())}
