from pathlib import Path

from ernie_vil_ft.files.spreadsheet import write_csv


def test_a_header_is_no_more_a_formula_than_a_cell_is():
    write_csv(Path("table.csv"), ["path", "=1+1"], [["@a", -1.5]])
    assert Path("table.csv").read_text(encoding="utf-8-sig").splitlines() == ["path,'=1+1", "'@a,-1.5"]
