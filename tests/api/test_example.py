import runpy
import sys

from support import ROOT, SAMPLE_DATA


def test_the_example_trains_predicts_and_searches(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["python_api.py", str(SAMPLE_DATA), "tiny"])
    runpy.run_path(str(ROOT / "examples" / "python_api.py"), run_name="__main__")
    verdict, _, prediction, _, *matches = capsys.readouterr().out.splitlines()
    assert verdict.startswith("The model got better.") and "01.png is 太阳" in prediction
    assert len(matches) == 3 and all("太阳" in match for match in matches)
