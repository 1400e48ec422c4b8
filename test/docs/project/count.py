from pathlib import Path

result = len(Path("today.txt").read_text().split())
