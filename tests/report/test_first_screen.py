"""What a manager reads in report.html, beside results.json."""

import json
import re
import shutil

import numpy as np
import pytest
from browsing import PHONE, SMALL_PHONE, is_on_screen, opened

from ernie_vil_ft import load, train
from ernie_vil_ft.formats.trust_file import read_trust
from ernie_vil_ft.report.charts import Frame
from support import SAMPLE_DATA, command, convert_photo_by_photo

pytestmark = pytest.mark.any_stack


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Some fish are a class of their own, which nothing tells apart. The steps are too large to help."""
    folder = tmp_path_factory.mktemp("first-screen")
    photos = shutil.copytree(SAMPLE_DATA, folder / "photos")
    (photos / "金鱼").mkdir()
    for path in sorted((photos / "小鱼").glob("*.png"))[::3]:
        path.rename(photos / "金鱼" / path.name)
    convert_photo_by_photo(photos, output=folder / "data", valid_fraction=0.4)
    steps = {"max_steps": 4, "learning_rate": 0.5, "align": True, "save_strategy": "no", "logging_steps": 1}
    train(model="tiny", data_root=folder / "data", output_dir=folder / "model", **steps)
    return folder / "model"


@pytest.fixture
def results(run):
    return json.loads((run / "results.json").read_text(encoding="utf-8"))


def cells(page, table):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"{table} tr:has(td)").all()]


def percent(share):
    return f"{share:.1%}"


def share_at(y):
    return (Frame.bottom - float(y)) / (Frame.bottom - Frame.top)


@pytest.mark.parametrize("options", [{}, PHONE, {**PHONE, "locale": "zh-CN"}])
def test_the_first_screen_has_every_answer_and_the_gain_comes_second(browser, run, options):
    with opened(browser, run / "report.html", **options) as page:
        for part in ("#score", "#method", "#not-ready", "#automatic", "#first-step"):
            assert is_on_screen(page, part), part
        assert "ernie-ft export" in page.inner_text("#first-step")
        assert page.locator("#gain").bounding_box()["y"] > page.locator("#first-step").bounding_box()["y"]


def test_a_weak_class_is_named_and_nothing_is_green(browser, run, results):
    verdict = results["verdict"]
    assert verdict["outcome"] == "better" and verdict["weak_classes"]
    with opened(browser, run / "report.html") as page:
        assert page.locator(".verdict.yes").count() == 0 and "got better" not in page.inner_text("#verdict")
        named = dict(re.findall(r"(\S+) (\d+)%", page.inner_text("#not-ready")))
        per_class = results["after"]["per_class"]
        assert named == {label: f"{100 * per_class[label]['accuracy']:.0f}" for label in verdict["weak_classes"]}


def test_every_figure_is_that_of_results_json(browser, run, results):
    before, after, verdict = results["before"], results["after"], results["verdict"]
    with opened(browser, run / "report.html") as page:
        assert f"About {100 * verdict['after']:.0f} of 100" in page.inner_text("#score")
        assert f"On {verdict['samples']} photos" in page.inner_text("#method")
        low, high = (f"{100 * end:+.1f}" for end in verdict["interval"])
        gain = [percent(verdict["before"]), percent(verdict["after"]), low, high]
        assert re.findall(r"[+-]?\d+\.\d%?", page.inner_text("#gain")) == gain
        metrics = [key for key in ("accuracy", "top5", "macro_f1", "calibration_error") if key in after]
        totals = [
            [percent(before[key]), percent(after[key]), f"{100 * (after[key] - before[key]):+.1f}"] for key in metrics
        ]
        assert [row[1:] for row in cells(page, "#totals")] == totals
        assert [row[1] for row in cells(page, "#shares")] == [percent(one["coverage"]) for one in results["automatic"]]
        rows = {row[0]: row[1:] for row in cells(page, "#classes")}
        assert rows.keys() == after["per_class"].keys()
        for label, own in after["per_class"].items():
            earlier = before["per_class"][label]["accuracy"]
            assert rows[label][:3] == [percent(own["accuracy"]), str(own["samples"]), percent(earlier)]
            assert rows[label][4:] == [percent(own["precision"]), percent(own["f1"])]
        labels = page.locator("#confusion tbody th").all_inner_texts()
        matrix = [[str(after["confusion"][label].get(other, "")) for other in labels] for label in labels]
        assert cells(page, "#confusion") == matrix


def test_the_charts_are_those_of_results_json_and_mark_the_kept_model_at_its_score(browser, run, results):
    assert (results["kept"], results["kept_step"]) == ("fit", 0)
    with opened(browser, run / "report.html") as page:
        for name, scores in (("kept", results["after"]), ("base", results["before"])):
            y = page.get_attribute(f"#score-chart circle.{name}", "cy")
            assert share_at(y) == pytest.approx(scores["accuracy"], abs=0.001)
            assert percent(scores["accuracy"]) in page.inner_text(f"#score-chart .legend .{name}")
        for line, metric in zip(page.locator("#score-chart polyline").all(), ("accuracy", "macro_f1")):
            drawn = [share_at(point.split(",")[1]) for point in line.get_attribute("points").split()]
            assert drawn == pytest.approx([entry[metric] for entry in results["history"]], abs=0.001)
        ticks = page.locator("#coverage text[text-anchor=end]").all_text_contents()
        floor = float(ticks[-1].rstrip("%")) / 100
        last_y = page.get_attribute("#coverage polyline", "points").split()[-1].split(",")[1]
        assert floor + (1 - floor) * share_at(last_y) == pytest.approx(results["verdict"]["after"], abs=0.001)


def test_what_is_called_automatic_is_what_predict_accepts(browser, run, results):
    confidence = read_trust(run).answers.confidence
    for share in results["automatic"]:
        predicted = load(run).predict(SAMPLE_DATA / "太阳" / "01.png", min_precision=share["precision"])
        assert share["coverage"] == np.mean(confidence >= (predicted["threshold"] or np.inf))
    promised = [share for share in results["automatic"] if share["coverage"]][-1]
    with opened(browser, run / "report.html") as page:
        figures = re.findall(r"\d+", page.inner_text("#automatic"))
        assert figures == [f"{100 * promised['coverage']:.0f}", "100", f"{100 * promised['precision']:.0f}"]


def test_each_metric_is_explained_where_it_first_appears(browser, run):
    with opened(browser, run / "report.html") as page:
        assert "Accuracy is the share of photos" in page.inner_text("#gain")
        assert all(len(row[0].split()) > 8 for row in cells(page, "#totals"))
        above = page.inner_text("body").partition("Scores in detail")[0]
        assert not re.search("F1|top-5|calibration", above, re.IGNORECASE)


def test_no_mistake_is_hidden_without_a_cue(browser, run):
    shutil.copytree(SAMPLE_DATA / "太阳", "misfiled/房子")
    shutil.copytree(SAMPLE_DATA / "房子", "misfiled/太阳")
    scores = command("eval", "--model", run, "--data", "misfiled", "--report", "misfiled.html")
    wrong = round((1 - scores["accuracy"]) * scores["samples"])
    with opened(browser, "misfiled.html", **SMALL_PHONE) as page:
        assert f"Shown: 24 of {wrong}." in page.inner_text("#mistakes-shown")
        assert page.locator("#mistakes figure").count() == 24
        assert page.locator("#mistakes").evaluate("list => list.scrollHeight <= list.clientHeight")


def test_on_a_phone_the_bars_are_whole_and_the_matrix_keeps_its_row_names(browser, model_copy):
    results = json.loads((model_copy / "results.json").read_text(encoding="utf-8"))
    scores = results["test"]["after"]
    labels = [f"a long name of class {number}" for number in range(16)]
    scores["confusion"] = {label: {label: 74, labels[number - 1]: 26} for number, label in enumerate(labels)}
    scores["per_class"] = {label: {"samples": 100, "accuracy": 0.74, "precision": 0.74, "f1": 0.74} for label in labels}
    (model_copy / "results.json").write_text(json.dumps(results))
    command("report", model_copy)
    with opened(browser, model_copy / "report.html", **SMALL_PHONE) as page:
        for table, part in (("#classes", "#classes .bar"), ("#confusion", "#confusion tbody th")):
            page.locator(part).first.scroll_into_view_if_needed()
            assert is_on_screen(page, part)
            assert page.locator(table).evaluate(
                "table => (table.parentNode.scrollLeft = 999, table.parentNode.scrollLeft)"
            )
            assert is_on_screen(page, part)
        assert page.get_by_text("Scroll sideways").locator("visible=true").count() == 2
