import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest
from browsing import HOSTILE, SMALL_PHONE, is_on_screen, look, opened, wait_for_start

from ernie_vil_ft.core.prompts import tags_in_cell
from ernie_vil_ft.formats.manifest import AppliedCorrection
from ernie_vil_ft.media.stored import thumbnail
from ernie_vil_ft.report.audit_page import AuditPage, render_audit
from support import encoded, english_in, picture

pytestmark = pytest.mark.any_stack
PICTURES = {color: thumbnail(encoded(picture(color))) for color in ("red", "green", "blue", "black")}


def issue(image_id, label, suggested, kind="wrong label"):
    return {"image_id": image_id, "split": "train", "kind": kind, "label": label, "suggested": suggested, "score": 0.9}


PAGE = AuditPage(
    source=HOSTILE,
    samples=90,
    issues=[
        issue('红/a, "b".jpg', "red", "007"),
        issue("=1+1.jpg", "007", "red"),
        issue(HOSTILE, HOSTILE, "red"),
        issue("odd.jpg", "red", None, "outlier"),
    ],
    pictures=list(PICTURES.values()),
    names={"red": "红色", "007": "007", HOSTILE: HOSTILE},
    typical={"red": [PICTURES["red"]] * 2, "007": [PICTURES["green"]] * 3, HOSTILE: [PICTURES["blue"]]},
    corrections=[],
)


TAGGED = replace(
    PAGE,
    issues=[issue("a.jpg", "007;red", "red"), issue("b.jpg", "", "red"), issue("c.jpg", "red", "")],
    has_tags=True,
)
FIRST = '红/a, "b".jpg'


def review(browser, content=PAGE, **options):
    Path("audit.html").write_bytes(render_audit(content))
    return opened(browser, "audit.html", scripts=3, **options)


def downloaded_rows(page):
    with page.expect_download() as download:
        page.keyboard.press("s")
    content = Path(download.value.path()).read_bytes()
    assert download.value.suggested_filename == "corrections.csv"
    assert content.startswith("\ufeffimage_id,action,label\r\n".encode())
    page.keyboard.press("Escape")
    return list(csv.reader(content.decode("utf-8-sig").splitlines()))[1:]


def press(page, *keys):
    for key in keys:
        if key.lower() in ("k", "r", "d", "enter"):
            look(page)
        page.keyboard.press(key)


def click(page, *selectors):
    for selector in selectors:
        look(page)
        page.click(selector)


def choice(name):
    return f"#choices label:has-text({json.dumps(name, ensure_ascii=False)})"


def shown(page, selector):
    return [image.get_attribute("src").partition(",")[2] for image in page.locator(selector).all()]


DECISIONS = [
    [FIRST, "relabel", "'007"],
    ["'=1+1.jpg", "relabel", HOSTILE],
    [HOSTILE, "keep", ""],
    ["odd.jpg", "drop", ""],
]


def test_a_suspect_stands_beside_typical_photos_of_both_classes(browser):
    with review(browser) as page:
        assert shown(page, "#picture") == [PICTURES["red"]]
        assert page.inner_text("#labelled .name") == "red (红色)"
        assert shown(page, "#labelled img") == PAGE.typical["red"]
        assert shown(page, "#proposed img") == PAGE.typical["007"]


def test_deciding_by_mouse(browser):
    with review(browser) as page:
        click(page, "#relabel", "#choose", choice("onerror"), "#apply", "#next", "#drop")
        assert page.inner_text("#image-id") == f"train · {HOSTILE}"
        click(page, "#keep")
        assert page.is_visible("#unsaved")
        assert downloaded_rows(page) == DECISIONS
        assert page.is_hidden("#unsaved")


def test_deciding_by_keyboard(browser):
    with review(browser) as page:
        press(page, "r", "c", *"oner", "Enter", "ArrowRight", "D", "k")
        assert downloaded_rows(page) == DECISIONS


@pytest.mark.parametrize("options", [{}, SMALL_PHONE, {"viewport": {"width": 568, "height": 320}}])
def test_the_buttons_stay_put_beside_the_picture(browser, options):
    long_name = {**PAGE.names, "007": "很长的名字" * 12}
    with review(browser, replace(PAGE, names=long_name), **options) as page:
        boxes = []
        for _ in PAGE.issues:
            boxes.append([button.bounding_box() for button in page.locator(".actions button, #save").all()])
            assert is_on_screen(page, "#picture") and is_on_screen(page, "#next")
            click(page, "#keep")
            downloaded_rows(page)
        assert boxes == [boxes[0]] * len(PAGE.issues)


def test_taps_on_the_spot_of_keep_save_only_keeps(browser):
    with review(browser, replace(PAGE, issues=PAGE.issues[::-1]), **SMALL_PHONE) as page:
        box = page.locator("#keep").bounding_box()
        for _ in range(len(PAGE.issues) + 1):
            page.wait_for_timeout(550)  # Sooner is a double tap.
            page.touchscreen.tap(box["x"] + 5, box["y"] + 5)
        assert [action for _, action, _ in downloaded_rows(page)] == ["keep"] * len(PAGE.issues)


def test_a_picture_that_was_not_seen_cannot_be_decided(browser):
    with review(browser) as page:
        look(page)
        page.evaluate("for (const key of 'kd') document.dispatchEvent(new KeyboardEvent('keydown', {key}))")
        look(page)
        page.dblclick("#keep", delay=400)
        assert [action for _, action, _ in downloaded_rows(page)] == ["keep", "keep"]


@pytest.mark.parametrize("key", ["d", "Enter"])
def test_a_key_that_is_held_down_decides_once(browser, key):
    with review(browser) as page:
        page.focus("#drop")
        press(page, "Control+d")
        for _ in range(3):
            look(page)
            page.keyboard.down(key)
        assert page.inner_text("#decided") == "1"


def test_two_tabs_add_up(browser):
    with review(browser) as page:
        other = page.context.new_page()
        other.goto(page.url)
        wait_for_start(other)
        press(page, "k", "k")
        other.wait_for_selector("#did-keep:visible")
        press(other, "ArrowRight", "ArrowRight", "d")
        page.wait_for_selector("#did-drop:visible")
        assert [action for _, action, _ in downloaded_rows(page)] == ["keep", "keep", "drop"]


def test_after_back_relabel_saves_the_class_that_is_shown(browser):
    with review(browser) as page:
        click(page, "#choose", choice("onerror"), "#apply", "#choose", choice("onerror"))
        page.goto("about:blank")
        page.go_back()
        wait_for_start(page)
        assert (page.inner_text("#position"), page.inner_text("#proposed .name")) == ("2.", "red (红色)")
        press(page, "r")
        assert downloaded_rows(page) == [[FIRST, "relabel", HOSTILE], ["'=1+1.jpg", "relabel", "red"]]


def test_another_class_for_a_relabelled_picture_is_saved_as_it_is_shown(browser):
    with review(browser) as page:
        click(page, "#relabel", "#previous", "#choose", choice("onerror"), "#apply", "#previous")
        assert page.inner_text("#proposed h2").split(maxsplit=1) == ["Now", HOSTILE]
        assert shown(page, "#proposed img") == PAGE.typical[HOSTILE]
        assert downloaded_rows(page) == [[FIRST, "relabel", HOSTILE]]


def test_escape_cancels_a_choice_and_keys_work_again(browser):
    with review(browser) as page:
        click(page, "#choose", choice("onerror"))
        press(page, "d", "Escape")
        assert (page.inner_text("#decided"), page.inner_text("#proposed .name")) == ("0", "007")
        click(page, "#choose", choice("onerror"), "#apply")
        press(page, "k")
        assert downloaded_rows(page) == [[FIRST, "relabel", HOSTILE], ["'=1+1.jpg", "keep", ""]]


def test_the_review_returns_to_what_was_skipped_and_then_ends(browser):
    with review(browser) as page:
        press(page, "k", "ArrowRight", "k", "k")
        assert page.inner_text("#position") == "2." and page.is_visible("#skipped")
        press(page, "ArrowRight", "ArrowRight", "ArrowRight")
        assert page.inner_text("#undecided") == "1" and page.is_hidden("#done")
        click(page, "#resume", "#keep")
        press(page, "d")
        assert "The review is done" in page.inner_text("#end")
        assert "the person who sent you this page" in page.inner_text("#end")
        assert [action for _, action, _ in downloaded_rows(page)] == ["keep"] * 4
        page.reload()
        wait_for_start(page)
        assert page.is_visible("#done")


def test_a_refused_download_is_not_called_saved_and_can_be_copied(browser):
    with review(browser, accept_downloads=False) as page:
        press(page, "d", "s")
        assert "saved" not in page.inner_text("body").lower() and "--" not in page.inner_text("#next-step")
        page.click("text=It is not there")
        assert list(csv.reader(page.input_value("#csv").splitlines()))[1:] == [[FIRST, "drop", ""]]


def test_undo_brings_back_the_earlier_decision(browser):
    with review(browser) as page:
        press(page, "k", "ArrowLeft", "d", "d", "u", "u")
        assert page.get_attribute("#keep", "aria-pressed") == "true"
        assert downloaded_rows(page) == [[FIRST, "keep", ""]]


def test_an_outlier_is_relabelled_only_to_a_class_that_was_chosen(browser):
    with review(browser) as page:
        page.locator("#suspects button").last.click()
        press(page, "r")
        assert page.is_visible("#chooser") and page.inner_text("#decided") == "0"
        press(page, *"no such class")
        assert page.is_disabled("#apply")
        page.fill("#find", "红")
        press(page, "Enter")
        assert downloaded_rows(page) == [["odd.jpg", "keep", ""]]


def test_each_tag_can_be_given_and_taken(browser):
    with review(browser, TAGGED) as page:
        assert page.inner_text("#labelled .name") == "007 + red (红色)"
        assert shown(page, "#labelled img") == PAGE.typical["007"]
        click(page, "#choose", choice("onerror"), "#apply")
        assert page.inner_text("#labelled .name") == "No tag"
        press(page, "r", "r")
        assert [set(tags_in_cell(cell)) for _, _, cell in downloaded_rows(page)] == [{"red", HOSTILE}, {"red"}, set()]


def test_decisions_survive_a_reload_but_not_another_audit(browser):
    with review(browser) as page:
        press(page, "k", "d")
        page.reload()
        wait_for_start(page)
        assert (page.inner_text("#decided"), page.inner_text("#position")) == ("2", "3.")
        Path("audit.html").write_bytes(render_audit(replace(PAGE, issues=PAGE.issues[::-1])))
        page.reload()
        wait_for_start(page)
        assert page.inner_text("#decided") == "0"


def test_storage_is_not_touched_before_the_browser_has_answered(browser):
    """Chromium would now and then give the page a storage that is never saved."""
    with review(browser) as page:
        page.add_init_script("""
            const storage = Object.getOwnPropertyDescriptor(window, 'localStorage');
            const estimate = navigator.storage.estimate.bind(navigator.storage);
            let hasAnswered = false;
            navigator.storage.estimate = () => estimate().finally(() => (hasAnswered = true));
            window.answeredAtUse = [];
            Object.defineProperty(window, 'localStorage', {get() {
                answeredAtUse.push(hasAnswered);
                return storage.get.call(window);
            }});
        """)
        page.reload()
        wait_for_start(page)
        assert set(page.evaluate("answeredAtUse")) == {True}


def test_the_review_works_where_the_browser_has_no_storage(browser):
    with review(browser) as page:
        page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new Error('denied') }})")
        page.reload()
        wait_for_start(page)
        press(page, "k", "d")
        assert [action for _, action, _ in downloaded_rows(page)] == ["keep", "drop"]


def test_the_saved_file_repeats_earlier_corrections(browser):
    with review(browser, replace(PAGE, corrections=[AppliedCorrection("old.jpg", "relabel", "007")])) as page:
        press(page, "d")
        assert downloaded_rows(page) == [["old.jpg", "relabel", "'007"], [FIRST, "drop", ""]]


def test_a_picture_with_no_class_can_be_dropped(browser):
    with review(browser, replace(PAGE, issues=[issue("a.jpg", None, None, "outlier")], names={})) as page:
        press(page, "r", "d")
        assert downloaded_rows(page) == [["a.jpg", "drop", ""]]


def test_a_page_with_no_suspects_says_so(browser):
    Path("audit.html").write_bytes(render_audit(replace(PAGE, issues=[], pictures=[])))
    with opened(browser, "audit.html") as page:
        assert "No label looks wrong" in page.inner_text("#nothing")


def test_the_page_follows_the_browsers_language_until_it_is_switched(browser):
    with review(browser, replace(PAGE, source="photos"), locale="zh-CN") as page:
        assert page.inner_text("h1") == page.title() == "标签审查"
        press(page, "k", "k", "k", "d")
        assert english_in(page.inner_text("body")) == []
        page.click("text=English")
        page.reload()
        wait_for_start(page)
        assert page.inner_text("h1") == page.title() == "Label audit"
        assert page.inner_text("#decided") == "4"
