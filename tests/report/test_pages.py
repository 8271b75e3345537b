import json
import shutil
from pathlib import Path

import pytest
from browsing import HOSTILE, opened
from markdown_it import MarkdownIt

from ernie_vil_ft import convert, train
from support import (
    SAMPLE_DATA,
    command,
    command_refused,
    english_in,
    in_chinese,
    open_split,
    put_picture,
    write_json_lines,
    write_text,
)

pytestmark = pytest.mark.any_stack


def table_of(rows, **settings):
    for row in rows:
        put_picture(Path("photos", row["image"]), row.pop("colour", "grey"))
    convert(write_json_lines("photos/table.jsonl", rows), duplicates="exact", **settings)


def test_three_classes_show_the_wrong_label_first(browser):
    labels = {"red": "红色", "green": "green things", "blue": HOSTILE}
    rows = [
        {"image": f"{colour}{number}.jpg", "label": label, "colour": colour, "split": ("train", "valid")[number > 11]}
        for colour, label in labels.items()
        for number in range(16)
    ]
    table_of([*rows, {"image": "misfiled & 放错.jpg", "label": HOSTILE, "colour": "red", "split": "valid"}])
    result = train(model="tiny", num_train_epochs=12, save_strategy="no")
    with opened(browser, "output/report.html") as page:
        assert result["verdict"]["text"].partition(". ")[0] in page.inner_text("#gain")
        assert "About 92 of 100 new photos" in page.inner_text("#verdict")
        assert page.locator("#curves polyline").count() == 4
        assert page.locator("#coverage polyline").count() == 1
        (mistake,) = page.locator("#mistakes figure").all_inner_texts()
        assert all(words in mistake for words in (HOSTILE, "红色", "misfiled & 放错.jpg"))
        assert page.locator("#confusion tbody td").all_inner_texts() == ["4", "", "1", "", "4", "", "", "", "4"]
        assert page.locator("#classes tbody tr").first.inner_text().startswith(HOSTILE)
    card = MarkdownIt("commonmark").enable("table").parse(Path("output/model_card.md").read_text(encoding="utf-8"))
    texts = [part.content for token in card for part in token.children or [] if part.type == "text"]
    assert result["verdict"]["text"].replace("\n", " ") in texts and any(HOSTILE in text for text in texts)


def test_500_classes_stay_readable(browser):
    names = [f"类别{number} a long English class name" for number in range(500)]
    table_of([{"image": f"{n}.jpg", "label": names[n // 2], "split": ("train", "test")[n % 2]} for n in range(1000)])
    train(model="tiny", max_steps=2, save_strategy="no")
    with opened(browser, "output/report.html") as page:
        assert page.locator("#classes tbody tr").count() == 500
        assert page.locator("#confusion tbody tr").count() == 24 and "of 500 classes" in page.inner_text("body")
        assert page.evaluate("document.body.scrollHeight") < 4500
    assert Path("output/report.html").stat().st_size < 1 << 20


def test_captions_show_queries_and_search_shows_thumbnails(browser):
    table_of([{"image": f"{n}.jpg", "text": f"{HOSTILE} 图 {n}"} for n in range(40)], valid_fraction=0.3)
    assert train(model="tiny", max_steps=2, save_strategy="no")["verdict"]["metric"] == "mean_recall"
    with opened(browser, "output/report.html") as page:
        queries = page.locator("#queries h3").all_inner_texts()
        matches = page.locator("#queries .match .note").all_inner_texts()
        assert len(queries) == 8 and queries == [f"{HOSTILE} 图 {Path(name).stem}" for name in matches]
    command("embed", "photos")
    results = command("search", HOSTILE, "--html", "page.html", "--top", 6)["results"]
    with opened(browser, "page.html") as page:
        assert page.inner_text("h1") == page.title() == HOSTILE and page.locator("figure img").count() == 6
        assert page.locator("figure .note").all_inner_texts() == [one["path"] for one in results]


def test_the_report_is_rebuilt_from_the_folder_alone(trained, model_copy):
    for name in ("report.html", "model_card.md"):
        (model_copy / name).unlink()
    command("report", model_copy)
    for name in ("report.html", "model_card.md"):
        assert (model_copy / name).read_bytes() == (trained[1] / name).read_bytes()
    assert "no finished run" in command_refused("report", trained[1] / "checkpoint-60")
    (model_copy / "results.json").write_text(json.dumps({"verdict": None}))
    assert "are damaged" in command_refused("report", model_copy)


def test_a_run_with_nothing_held_out_has_a_report_that_says_so(images):
    convert(images, valid_fraction=0)
    assert train(model="tiny", max_steps=1, logging_strategy="no")["verdict"] is None
    assert "There is no verdict" in Path("output/report.html").read_text(encoding="utf-8")


def test_the_confusion_matrix_has_each_class_name_beside_its_label(browser, images):
    convert(images, class_names=write_text("names.csv", "folder,name\nred,红色\ngreen,绿色\nblue,blue\n"))
    train(model="tiny", max_steps=1, save_strategy="no")
    with opened(browser, "output/report.html") as page:
        expected = ["blue", "green (绿色)", "red (红色)"]
        assert page.locator("#confusion tbody th").all_inner_texts() == expected
        assert page.locator("#confusion thead th div").all_inner_texts() == expected


def test_the_report_shows_one_language_at_a_time(browser, trained):
    with opened(browser, trained[1] / "report.html") as page:
        assert page.inner_text("h1") == "Fine-tuning report"
        assert "模型" not in page.inner_text("body")
        page.click("text=中文")
        assert page.inner_text("h1") == "微调报告"
        assert "tiny" in page.inner_text("#warnings")
        assert english_in(page.inner_text("body")) == []


def test_a_chinese_reader_gets_the_report_and_the_model_card_in_chinese(browser, model_copy):
    in_chinese("report", model_copy)
    assert english_in((model_copy / "model_card.md").read_text(encoding="utf-8")) == []
    with opened(browser, model_copy / "report.html", locale="zh-CN") as page:
        assert page.inner_text("h1") == page.title() == "微调报告"


def test_an_evaluation_page_leads_with_the_unseen_images(browser, trained):
    seen = open_split("train", trained[0]).samples[0]
    Path("new", seen.label).mkdir(parents=True)
    shutil.copy(SAMPLE_DATA / seen.image_id, Path("new", seen.label))
    for sample in open_split("test", trained[0]).samples:
        # Every fish is filed as a house.
        folder = Path("new", sample.label.replace("小鱼", "房子"))
        folder.mkdir(exist_ok=True)
        shutil.copy(SAMPLE_DATA / sample.image_id, folder / sample.image_id.replace("/", "-"))
    model = trained[1]
    result = command("eval", "--model", model, "--data", "new", "--baseline", model, "--report", "page.html")
    with opened(browser, "page.html") as page:
        assert f"trained on 1 of these {result['samples'] + 1} images" in page.inner_text("#method")
        assert result["unseen"]["accuracy"] == result["accuracy"]
        assert f"About {100 * result['accuracy']:.0f} of 100" in page.inner_text("#score")
        assert page.locator("#totals tr").nth(1).inner_text().count(f"{result['unseen']['accuracy']:.1%}") == 2
        assert "房子\n4 of 8 right (50%). Most often mistaken for 小鱼." in page.inner_text("#weak")
        assert "ernie-ft audit" in page.inner_text("#next")
