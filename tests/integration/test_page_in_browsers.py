"""The page of `report` and of `view`. REPORT_SCREENSHOTS names a folder to keep pictures in."""

import contextlib
import csv
import io
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import recordmill
from annotation_support import CAT, build, labelme, mask_file, photo
from cleaning_support import copy_of, jpeg, scene, scenes
from kinds_support import HOSTILE
from report_support import MARKUP, SHOWN, build_untidy, serving
from row_support import build_files, build_here
from support import recording, tone, write
from video_support import movie

pytestmark = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)

OLD = "key,label,exclude\ncat/2.jpg,,true\ncat/4.jpg,,true\ncat/6.jpg,dog,\n"


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder, text = tmp_path_factory.mktemp("report"), io.StringIO()
    rows = [[n, HOSTILE, "w" * 200 + str(n % 3)] for n in range(30)]
    csv.writer(text).writerows([["n" * 200, HOSTILE, "y"], *rows, [HOSTILE]])
    table = build_files(recordmill.Table, folder, text.getvalue(), label="y", header=True)
    return {"photos": build_untidy(folder), "table": table.data.path}


class Visitor:
    """Opens a dataset's page in tabs of one window, and notes any error or foreign request."""

    def __init__(self, kind, window, folder, stack):
        self.kind, self.window, self.folder, self.stack, self.seen = kind, window, folder, stack, []
        self.address = "about:"

    def __call__(self, dataset, width=1280, **settings):
        if self.kind == "view":
            self.address = self.stack.enter_context(serving(dataset, **settings))
        else:
            self.address = (
                f"file://{recordmill.report(dataset, self.folder / 'r.html', **settings)}"
            )
        return self.another_tab(width)

    def another_tab(self, width=1280):
        page, own = self.window.new_page(), ("data:", "blob:", self.address)
        page.set_viewport_size({"width": width, "height": 800})
        page.on("request", lambda it: it.url.startswith(own) or self.seen.append(it.url))
        for event in "dialog", "pageerror":
            page.on(event, lambda it: self.seen.append(str(it)))
        page.goto(self.address)
        expect(page.locator("#total")).to_contain_text("example")
        return page

    def corrections(self, page, output):
        """Return the file that applies what was marked."""
        expect(page.locator("#command")).to_contain_text("--corrections")
        if self.kind == "view":
            return Path(page.inner_text("#command").split()[-1])
        button = page.get_by_role("button", name="Download corrections.csv")
        if self.window.browser.browser_type.name == "chromium":
            with page.expect_download() as download:
                button.press("Enter")
            return download.value.path().replace(output / "fix.csv")
        # Firefox's driver does not report a download, so the file is taken on its way there.
        page.evaluate("() => { URL.createObjectURL = (file) => ((window.saved = file), '#') }")
        button.evaluate("it => (HTMLAnchorElement.prototype.click = () => {}, it.click())")
        return write(output, {"fix.csv": page.evaluate("saved.text()")}) / "fix.csv"

    def keep(self, page, name):
        folder = os.environ.get("REPORT_SCREENSHOTS", self.folder)
        engine = self.window.browser.browser_type.name
        page.screenshot(
            path=f"{folder}/{name}-{self.kind}-{engine}-{page.viewport_size['width']}.png"
        )


@pytest.fixture(params=["report", "view"])
def visit(request, browser, tmp_path):
    with contextlib.ExitStack() as stack:
        visitor = Visitor(request.param, browser.new_context(), tmp_path, stack)
        yield visitor
        visitor.window.close()
    assert visitor.seen == []


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def find(page, text, count=1):
    """Search with the keyboard alone."""
    press(page, "/", "Control+a")
    page.keyboard.type(text)
    press(page, "Enter")
    expect(page.locator("#total")).to_contain_text(f"{count} of ")
    expect(page.locator("#grid")).to_be_focused()


def has_loaded(image):
    return image.evaluate("async it => (await it.decode(), it.naturalWidth > 0)")


@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.parametrize(
    ("kind", "text", "drawn"),
    [
        ("photos", SHOWN, ["#classes .meter i", "#sizes circle"]),
        ("table", "</td><script>alert(1)</script>", [".histogram i", ".words .meter i"]),
    ],
)
def test_the_page_fits_and_names_stay_text(visit, datasets, kind, text, drawn, width):
    page = visit(datasets[kind], width)
    page.get_by_label("Sort").select_option("key")
    expect(page.locator("#grid")).to_contain_text(text)
    visit.keep(page, kind)
    page.get_by_role("button", name="Overview").click()
    for selector in drawn:
        box = page.locator(selector).first.bounding_box()
        assert min(box["width"], box["height"]) >= 2
    assert page.locator("script, [onerror]").count() == 2
    assert page.evaluate("overview.scrollWidth") <= width
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_any_row_is_reached_and_the_address_holds_the_filter(visit, tmp_path):
    rows = "".join(f"{n},{n % 977},{'abc'[n % 3]}\n" for n in range(3000))
    source = recordmill.Table(
        write(tmp_path / "in", {"t.csv": "id,x,y\n" + rows}), label="y", key="id"
    )
    data = recordmill.open(build_here(source, tmp_path / "out"))
    page = visit(data.path)
    press(page, "End")
    expect(page.locator(".cursor .name")).to_have_text(str(data["val"][-1]["id"]))
    assert page.locator(".card").count() < 40
    page.get_by_label("Class", exact=True).select_option("b")
    page.get_by_label("Sort").select_option("-x")
    page.reload()
    expect(page.locator("#total")).to_have_text("1,000 of 3,000 examples")
    expect(page.get_by_label("Split")).to_contain_text("val (200)")
    press(page, "Enter")
    expect(page.locator("#enlarged .values").first).to_have_text("x976")
    press(page, "Escape")
    page.get_by_label("Search by name").fill("nobody")
    expect(page.locator("#total")).to_have_text("No example matches.")
    page.get_by_role("button", name="Clear the filter").click()
    expect(page.locator("#total")).to_have_text("3,000 examples")
    expect(page.locator("#grid")).to_be_focused()


def test_a_recording_has_a_waveform_and_a_player_when_enlarged_too(visit, tmp_path):
    clips = {f"hum/{n}.wav": recording(tone(0.5, pitch=5 + n)) for n in range(4)}
    page = visit(build_files(recordmill.Audio, tmp_path, clips).data.path)
    assert page.locator(".card img").count() == page.locator(".card audio").count() == 4
    visit.keep(page, "audio")
    press(page, "Enter")
    load = "it => new Promise(done => (it.onloadedmetadata = done, it.preload = 'auto', it.load()))"
    (player := page.locator("#enlarged audio")).evaluate(load)
    assert player.evaluate("it => it.duration") == pytest.approx(0.5)


def test_a_clip_plays(visit, tmp_path):
    clip = movie([np.full((16, 16, 3), it, np.uint8) for it in (0, 250)])
    page = visit(build_files(recordmill.Video, tmp_path, {"blink/1.mp4": clip}, frames=2).data.path)
    image = page.locator(".card img")
    assert has_loaded(image)
    shots = (Image.open(io.BytesIO(image.screenshot())).convert("L") for _ in range(100))
    are_bright = (np.median(it) > 128 for it in shots)
    assert (not next(are_bright)) in are_bright


def layer_colors(page):
    """The colors of the enlarged example's annotations."""
    layer = page.locator("#enlarged .layer")
    assert has_loaded(layer)
    pixels = layer.evaluate("""it => {
        const pen = new OffscreenCanvas(it.naturalWidth, it.naturalHeight).getContext("2d");
        pen.drawImage(it, 0, 0);
        return [...new Set(new Uint32Array(pen.getImageData(0, 0, 2000, 2000).data.buffer))];
    }""")
    return np.array(pixels, "<u4").view(np.uint8).reshape(-1, 4).astype(int)


def test_a_repaired_and_a_dropped_box_are_marked(visit, tmp_path):
    shapes = [CAT, (HOSTILE, 50, 10, 99, 30), ("dog", 40, 40, 40, 50)]
    page = visit(build(tmp_path, {"a.jpg": photo(), "a.json": labelme(shapes)}).path)
    page.locator(".card").click()
    expect(page.locator("#enlarged-facts")).to_contain_text("the box reaches outside")
    for color in (255, 255, 255, 255), (255, 0, 0, 255):
        assert abs(layer_colors(page) - color).max(axis=1).min() < 12
    visit.keep(page, "boxes")


def test_a_class_0_that_is_an_object_is_drawn_beside_its_legend(visit, tmp_path):
    files = {"images/a.png": photo(), "masks/a.png": mask_file(np.zeros((60, 80)))}
    files["names.txt"] = "road\ncar\n"
    data = build(tmp_path, files, source="images", masks="masks", mask_classes="names.txt")
    page = visit(data.path)
    press(page, "Enter")
    expect(page.locator("#enlarged .legend")).to_contain_text("road")
    assert layer_colors(page)[:, 3].max() > 0
    page.locator("#enlarged").get_by_label("Annotations").uncheck()
    expect(page.locator("#enlarged .layer")).to_be_hidden()


@pytest.mark.parametrize("width", [1280, 390])
def test_a_person_marks_in_two_tabs_builds_and_sees_it_gone(visit, tmp_path, width):
    odd = f'cat/x{MARKUP},"x".jpg'
    files = scenes(12) | {odd: copy_of(0), "dog/black.jpg": jpeg(Image.new("L", (90, 60)))}
    source, output = recordmill.Images(write(tmp_path / "in", files)), tmp_path / "out"
    write(tmp_path, {"old.csv": OLD})
    build_here(source, output, corrections=tmp_path / "old.csv")
    scores = write(tmp_path, {"p.csv": "key,cat,dog\ndog/5.jpg,.9,.1\ncat/8.jpg,1,0"}) / "p.csv"
    page = visit(output, width, predictions=scores)
    assert has_loaded(page.locator(".card img").first)

    other = visit.another_tab(width)
    other.get_by_label("Flag").select_option("blank")
    expect(other.locator(".card .name")).to_have_text(["dog/black.jpg"])
    other.locator(".card input").check()
    other.get_by_role("button", name="Exclude", exact=True).click()
    expect(other.locator(".card.excluded")).to_have_count(1)
    other.wait_for_timeout(100)
    page.bring_to_front()

    find(page, "cat/0.")  # Its near-duplicate is beside it.
    press(page, "Enter")
    expect(page.locator("#enlarged .partner")).to_contain_text(SHOWN)
    page.get_by_role("button", name="Exclude that").click()
    expect(page.locator("#enlarged .partner button")).to_have_text("Include that")
    visit.keep(page, "enlarged")
    press(page, "Escape")

    find(page, "dog/3")  # Keys that are typed after a label are not part of it.
    press(page, "l", "c", "a", "t", "ArrowRight", "x")
    expect(page.locator(".card.excluded .changed")).to_have_text("cat")
    press(page, "z")
    expect(page.locator(".card.excluded")).to_have_count(0)

    find(page, "dog/7")  # A new class is a step of its own.
    press(page, "l", "f", "o", "x", "Enter")
    page.get_by_role("button", name="Make a new class").click()
    expect(page.locator(".card .changed")).to_have_text("fox")

    find(page, "cat/6")
    press(page, "l")
    page.get_by_role("button", name="The source's label").click()
    expect(page.locator(".card .label b")).to_have_text("cat")

    page.get_by_role("button", name="Clear the filter").click()
    page.get_by_role("button", name="Review 1 disputed label").click()
    expect(page.locator("#enlarged-title")).to_have_text("dog/5.jpg")
    press(page, "a", "Escape")
    page.get_by_role("button", name="Corrections").first.click()
    page.get_by_label("Remove the correction of cat/4.jpg").click()
    expect(page.locator("#pending-note")).to_contain_text("7 changes")

    write(tmp_path / "in", {"cat/new.jpg": scenes(14)["cat/12.jpg"]})  # Marks outlast a version.
    write(tmp_path, {"same.csv": OLD})
    before = recordmill.open(build_here(source, output, corrections=tmp_path / "same.csv"))
    page = visit(
        output, width, **({"corrections": f"{tmp_path}/old.csv"} if visit.kind == "view" else {})
    )
    expect(page.locator("#pending-note")).to_contain_text("7 changes")
    fixes = visit.corrections(page, tmp_path)
    data = recordmill.open(build_here(source, output, corrections=fixes))
    found = {it["key"]: data.classes[it["label"]] for it in data["train+val"]}
    assert files.keys() - found.keys() == {odd, "dog/black.jpg", "cat/2.jpg"}
    relabelled = {key: label for key, label in found.items() if not key.startswith(label)}
    assert relabelled == {"dog/3.jpg": "cat", "dog/5.jpg": "cat", "dog/7.jpg": "fox"}
    assert all(("dog/3.jpg" in before[it]) == ("dog/3.jpg" in data[it]) for it in data)


def test_a_selection_gains_a_class_and_the_sources_classes_come_back(visit, tmp_path):
    write(tmp_path / "in", {f"{n}.jpg": jpeg(scene(n)) for n in range(3)})
    labels = "file,tags\n0.jpg,big cat\n1.jpg,cat\n2.jpg,big dog\n"
    write(tmp_path, {"l.csv": labels, "old.csv": "key,label\n0.jpg,cat\n"})
    source = recordmill.Images(tmp_path / "in", labels=tmp_path / "l.csv", label_separator=" ")
    page = visit(
        build_here(
            source, tmp_path / "out", corrections=tmp_path / "old.csv", val_ratio=0, shuffle=False
        )
    )
    press(page, "l")
    page.get_by_role("button", name="The source's label").click()
    expect(page.locator(".card .label b")).to_have_text(["big, cat", "cat", "big, dog"])
    press(page, "Control+a")
    expect(page.locator("#selected")).to_have_text("3 selected")
    press(page, "l", "b", "Enter")
    expect(page.locator(".card .label b")).to_have_text(["big, cat", "cat, big", "big, dog"])
    fixes = visit.corrections(page, tmp_path)
    assert fixes.read_text().replace('"', "").split()[1:] == ["1.jpg,cat;big,"]


def test_a_notebooks_view_leaves_the_page_around_it_alone(browser, datasets, tmp_path):
    view = recordmill.open(datasets["photos"])._repr_html_()
    (path := tmp_path / "n.html").write_text(f"<meta charset=utf-8><h2 id=own>Mine</h2>{view}")
    (page := browser.new_page()).goto(f"file://{path}")
    assert SHOWN in page.inner_text(".recordmill")
    assert page.evaluate("getComputedStyle(own).fontSize") == "24px"


def test_a_report_says_what_it_leaves_out(browser, tmp_path, monkeypatch):
    monkeypatch.setattr("recordmill.readers.report.saving._MOST_ROWS", 100)
    for label in "ab":
        rows = "".join(f"{n},{n},{label if n < 150 else 'ab'[n % 2]}\n" for n in range(400))
        source = recordmill.Table(
            write(tmp_path / "in", {"t.csv": "id,x,y\n" + rows}), label="y", key="id"
        )
        build_here(source, tmp_path / "out", allow_shrink=True)
    (page := browser.new_page()).goto(
        f"file://{recordmill.report(tmp_path / 'out', tmp_path / 'r.html')}"
    )
    expect(page.locator("#left-out")).to_contain_text(
        "leaves out 300. To see them all, run recordmill view"
    )
    expect(page.get_by_label("Flag")).to_contain_text(
        re.compile(r"relabelled \(the first \d+ of 150\)")
    )
