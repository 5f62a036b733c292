import pytest
from playwright.sync_api import expect

from tests.support import FORMULA, SCRIPT

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)


def file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


def test_a_case_gets_a_verdict_votes_and_heat_maps(page, image_run, image_server):
    images = sorted((image_run.data / "malignant").glob("synthetic-m02-40X-*"))
    page.goto(image_server.url)
    expect(page.locator(".notice")).to_contain_text("For research, not diagnosis")
    page.select_option("#magnification", "40X")
    page.set_input_files(
        "#files",
        [file(f"{SCRIPT}{index}.png", one.read_bytes()) for index, one in enumerate(images)],
    )
    expect(page.locator("#verdict")).to_contain_text("Case verdict: malignant")
    expect(page.locator("article figcaption").first).to_have_text(f"{SCRIPT}0.png")
    expect(page.locator("article table").first).to_contain_text(
        image_run.results["groups"]["40X"]["best_member"]
        if image_run.results["groups"]["40X"]["selected"][0] == "E"
        else image_run.results["groups"]["40X"]["selected"]
    )
    expect(page.locator(".heat-map").last).to_have_js_property("naturalWidth", 160)
    assert page.locator(".heat-map").count() == 3

    page.set_input_files("#files", [file("notes.txt", b"no picture")])
    expect(page.locator("#problem")).to_have_text(
        "notes.txt: it is not a PNG, JPEG, TIFF or BMP image"
    )
    expect(page.locator("#verdict")).to_be_hidden()


def test_rows_get_answers_and_names_stay_text(page, table_run, table_server):
    page.goto(table_server.url)
    expect(page.locator("#model")).to_contain_text(SCRIPT)
    page.set_input_files(
        "#files", [file("rows.csv", table_run.data.read_bytes() + b"p0,1,1,odd,left,\n")]
    )
    expect(page.locator("#answers tr")).to_have_count(151)
    assert set(page.locator("#answers td:nth-child(2)").all_inner_texts()) == {SCRIPT, FORMULA}
    expect(page.locator("#problem")).to_contain_text("line 152: 'odd' in column 'grade'")
