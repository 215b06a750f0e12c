"""The pages in a real browser."""

import re
import shutil
from pathlib import Path

import pytest

import iou_batch
from tests.pages.scenes import HOSTILE, hostile, scored
from tests.support import box, rows

PHONE, DESKTOP = 360, 1280
# Each text's colour, and the nearest background behind it.
COLOURS = """[...document.querySelectorAll("h1, h2, p, a, th, td, strong, .chip")].map(text => {
  let behind = text;
  const background = () => getComputedStyle(behind).backgroundColor;
  while (!background().startsWith("rgb(")) behind = behind.parentElement;
  return [getComputedStyle(text).color, background()];
})"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("there is no chromium on PATH")
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page logs anything or asks for anything."""
    pages, complaints = [], []

    def open_page(path, width=DESKTOP, scheme="light"):
        url = Path(path).as_uri()
        page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("request", lambda request: request.url == url or complaints.append(request.url))
        page.goto(url)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []


@pytest.fixture(scope="module")
def demo_report(demo):
    return demo.report()


def luminance(colour):
    channels = (int(n) / 255 for n in re.findall(r"\d+", colour))
    linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return sum(w * c for w, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@pytest.mark.parametrize(("width", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")])
def test_the_demo_fits_and_can_be_read(visit, demo_report, width, scheme):
    page = visit(demo_report, width, scheme)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 16
    pairs = [tuple(map(luminance, pair)) for pair in page.evaluate(COLOURS)]
    assert min((max(pair) + 0.05) / (min(pair) + 0.05) for pair in pairs) >= 4.5
    assert all((text > behind) == (scheme == "dark") for text, behind in pairs)


def test_sorting_is_by_value_with_blanks_last(visit, tmp_path):
    classes = ["few"] * 9 + ["many"] * 1200 + ["unseen"]
    truth = rows(*(box(2 * n, 0, 2 * n + 1, 1) for n in range(len(classes))), class_=classes)
    page = visit(scored(tmp_path, truth, truth[1:-1], tile_size=(2500, 8)).report())
    table = page.locator("#scores table").first

    def sorted_by(title):
        table.get_by_role("button", name=re.compile(f"^{title}")).click()
        return table.locator("tbody td:first-child").all_inner_texts()

    assert sorted_by("Found") == ["unseen", "few", "many"]
    assert sorted_by("Found") == ["many", "few", "unseen"]
    assert sorted_by("Precision")[-1] == sorted_by("Precision")[-1] == "unseen"
    assert sorted_by("Class") == ["few", "many", "unseen"]
    assert table.locator("tr").last.inner_text().startswith("All")


def test_a_picture_enlarges_and_its_markings_hide(visit, demo_report):
    page = visit(demo_report)
    picture = page.locator(".picture").first
    small = picture.bounding_box()["height"]
    picture.click()
    assert picture.bounding_box()["height"] > 1.5 * small
    page.get_by_label("Markings").uncheck()
    assert picture.locator(".markings").is_hidden()
    assert picture.locator(".image").is_visible()


@pytest.mark.parametrize("tiles", [1, 2])
def test_a_tap_enlarges_a_picture_on_a_phone_at_the_spot(visit, tmp_path, tiles):
    ids = ["a", "b"][:tiles]
    sides = (rows(*[box(x, 9, 30, 30)] * tiles, tile_id=ids) for x in (9, 12))
    page = visit(scored(tmp_path, *sides, tile_size=64).report(), PHONE)
    picture = page.locator(".picture").first
    small = picture.bounding_box()["width"]
    picture.click(position={"x": 0.6 * small, "y": 0.5 * small})
    large = picture.bounding_box()
    assert large["width"] > 2 * small
    assert large["x"] + 0.6 * large["width"] == pytest.approx(PHONE / 2, abs=5)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
    page.locator(".mount").first.click()
    assert picture.bounding_box()["width"] == small


def test_a_phone_on_its_side_enlarges_too(visit, demo_report):
    page = visit(demo_report)
    page.set_viewport_size({"width": 844, "height": 390})
    picture = page.locator(".picture").first
    small = picture.bounding_box()["width"]
    picture.click()
    assert picture.bounding_box()["width"] > 1.5 * small


def test_a_phone_keeps_the_matrixs_row_names(visit, tmp_path):
    names = [f"Broadleaved_evergreen_closed_forest {n}" for n in range(8)]
    truth = rows(*(box(9 * n, 0, 9 * n + 8, 8) for n in range(8)), class_=names)
    page = visit(scored(tmp_path, truth, truth, tile_size=80).report(), PHONE)
    scroller = page.locator("#confusion .scroll").last
    scroller.evaluate("each => each.scrollLeft = 9999")
    frame, name = scroller.bounding_box(), scroller.locator("tbody th").first
    assert name.text_content() == f"A {names[0]}"
    assert name.bounding_box()["x"] == pytest.approx(frame["x"], abs=1)
    assert name.bounding_box()["width"] < frame["width"] / 2
    assert scroller.locator("thead th").all_inner_texts() == ["", *"ABCDEFGH", "background"]


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_picture_has_its_tiles_shape_and_a_true_scale_bar(visit, chips, width):
    card = visit(chips.report(), width).locator(".card").first
    for _ in ("small", "enlarged"):
        picture, ruler = (card.locator(each).bounding_box() for each in (".picture", ".ruler"))
        assert picture["width"] / picture["height"] == pytest.approx(96 / 64, rel=0.01)
        assert card.locator(".bearings span").first.inner_text() == "20 m"
        assert ruler["width"] / picture["width"] == pytest.approx(20 / 96, rel=0.01)
        card.locator(".mount").click()


def test_the_tiles_can_be_sorted_by_their_score(visit, chips):
    table = visit(chips.report()).locator("#tiles table")
    table.get_by_role("button", name="IoU").click()
    expected = chips.tiles.sort_by("iou")["tile_id"].to_pylist()
    assert table.locator("tbody td:first-child").all_inner_texts() == expected


def test_names_stay_text_in_both_pages(visit, tmp_path):
    a, b = hostile(tmp_path / "a"), hostile(tmp_path / "b", shift=1)
    for path in (a.report(), iou_batch.compare(a, b).report(tmp_path)):
        page = visit(path, PHONE)
        assert page.evaluate("window.hacked") is None
        assert page.locator("img:not([src^='data:'])").count() == 0
        assert HOSTILE in page.locator(".card").first.text_content()
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_enlarging_a_picture_leaves_the_other_pairs_side_by_side(visit, tmp_path, width):
    ids = ["a", "b", "c"]
    truth, worse = (rows(*[box(0, 0, side, 20)] * 3, tile_id=ids) for side in (20, 12))
    runs = [scored(tmp_path / n, truth, p, tile_size=32) for n, p in (("a", truth), ("b", worse))]
    pictures = visit(iou_batch.compare(*runs).report(tmp_path), width).locator(".pair .picture")
    before = [each.bounding_box() for each in pictures.all()]
    pictures.first.click()
    after = [each.bounding_box() for each in pictures.all()]
    assert after[0]["width"] > 1.5 * before[0]["width"]
    assert [each["x"] for each in after[2:]] == [each["x"] for each in before[2:]]
    assert (after[2]["y"], after[4]["y"]) == (after[3]["y"], after[5]["y"])


def test_the_policy_forbids_requests(visit, demo_report):
    meta = visit(demo_report).locator("head meta[http-equiv=Content-Security-Policy]")
    policy = dict(part.split(" ", 1) for part in meta.get_attribute("content").split("; "))
    assert (policy["default-src"], policy["img-src"]) == ("'none'", "data:")
    assert policy["script-src"].startswith("'sha256-")
