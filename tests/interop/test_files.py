"""Exports as `datasets` loads them, and workbooks as openpyxl writes them."""

import datetime
import json

from datasets import load_dataset
from openpyxl import Workbook


def test_exports_load_in_trls_conversational_layouts(programs, tmp_path):
    programs.run("test-trainer", "train")
    for name, conversations, others in [
        ("sft", ["messages"], []),
        ("preference", ["prompt", "chosen", "rejected"], []),
        ("messages", ["messages"], ["reward", "agent", "rollout"]),
        ("triplets", ["prompt", "response"], ["reward", "step_reward", "rollout"]),
    ]:
        path = tmp_path / f"{name}.jsonl"
        path.write_text(programs.run("test-agentl", "export", "--format", name))
        data = load_dataset("json", data_files=str(path), split="train", cache_dir=str(tmp_path / "cache"))
        assert data.column_names == conversations + others
        assert all(set(turn) == {"role", "content"} for column in conversations for turn in data[0][column])


def test_a_workbook_gives_the_rows_that_it_shows(programs, tmp_path):
    book = Workbook()
    book.active.append(["Notes for the team"])
    sheet = book.create_sheet("Rows")
    rows = [["a\nb", "007"], ["c", 12], ["d", 0.1 + 0.2], ["e", datetime.date(2027, 1, 2)], ["f"], ["g", True]]
    for row in [["Tickets"], [], ["The Input", "Answer"], *rows[:2], [], *rows[2:]]:
        sheet.append([None, *row])
    book.save(tmp_path / "rows.xlsx")
    read = [json.loads(line) for line in programs.run("test-agentl", "data", "rows.xlsx").splitlines()]
    assert read[0] == {"the_input": "a\nb", "answer": "007"}
    assert [row["answer"] for row in read[1:]] == ["12", "0.3", "2027-01-02", "", "true"]

    sheet["C5"] = "#DIV/0!"
    book.save(tmp_path / "rows.xlsx")
    assert "rows.xlsx:5: column 3 holds the error" in programs.run("test-agentl", "data", "rows.xlsx", code=1)
    sheet["C5"] = 1
    book.copy_worksheet(sheet)
    book.save(tmp_path / "rows.xlsx")
    assert "all hold tables" in programs.run("test-agentl", "data", "rows.xlsx", code=1)
