"""The conversation report, in headless Chromium."""

import shutil
import subprocess
import time
from io import BytesIO

import numpy as np
import PIL.Image
import pytest
from playwright.sync_api import expect, sync_playwright

import avreid
from avreid.conversation.extraction import Source
from avreid.data.names import read_names
from tests.helpers import CALIBRATED, write_media
from tests.reporting import SIZE, film, picture, write_output

TURNS = [(1, 3, "stranger-1", 0.1, 1.0), (4, 5, "alice", 0.6, 0.5), (7, 9, "stranger-1", 0.5, 0.9)]
HOSTILE = '</script><b>"Zoë\'s" #1 100%25 $(x) `y` ?&李'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def show(browser):
    """Opens an output's report. A script error, a refused style or a network request fails."""
    context, problems = browser.new_context(offline=True), []

    def open_report(folder, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", problems.append)
        page.on("console", lambda m: "Security Policy" in m.text and problems.append(m.text))
        local = ("file:", "blob:", "data:")
        page.on("request", lambda r: r.url.startswith(local) or problems.append(r.url))
        page.goto((folder / "report.html").as_uri())
        return page

    yield open_report
    context.close()
    assert problems == []


def redness(page, selector):
    """The share of an element that is red on screen. Scripts cannot read such pixels."""
    area = page.evaluate(
        "s => document.querySelector(s).getBoundingClientRect().toJSON()", selector
    )
    area = {key: area[key] for key in ("x", "y", "width", "height")}
    image = np.array(PIL.Image.open(BytesIO(page.screenshot(clip=area))).convert("RGB"))
    return np.mean((image[..., 0] > 200) & (image[..., 1] < 60))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return film(tmp_path_factory.mktemp("clip") / "clip.mp4")


def output(folder, path, turns=TURNS, rotation=0, **options):
    sources = [Source(path, seconds=10, size=SIZE, rotation=rotation)]
    return write_output(folder / "out", sources, turns, "stranger-1", **options)


def position(page):
    return float(page.input_value("#position"))


def eventually(check):
    deadline = time.monotonic() + 30
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def click_lane(page, name, fraction):
    lane = page.get_by_label(name)
    lane.click(position={"x": fraction * lane.bounding_box()["width"], "y": 5})


@pytest.mark.parametrize(
    ("name", "turn", "tag", "start", "pictures"),
    [
        ("plain.mp4", 0, 0, 0, False),
        ("untagged.mp4", 90, 0, 0, False),
        ("tagged wrongly.mp4", 270, 90, 0, False),
        ("late.mkv", 0, 0, 4, False),
        ("unplayable.ts", 270, 0, 4, True),
    ],
)
def test_the_box_and_the_card_show_the_face(show, tmp_path, name, turn, tag, start, pictures):
    prepare = (lambda video: video.set_display_rotation(-tag)) if tag else None
    path = film(tmp_path / name, turn=turn, start=start, prepare=prepare)
    folder = output(tmp_path, path, rotation=turn - tag, pictures=pictures)
    if pictures:
        path.unlink()
    page = show(folder)
    click_lane(page, "stranger-1 is seen", 0.8)
    assert position(page) == pytest.approx(8, abs=0.05)
    expect(page.locator(".box.speaking")).to_have_text("stranger-1")
    eventually(lambda: redness(page, ".box") > 0.7)
    eventually(lambda: redness(page, "button.portrait") == pytest.approx(1 / 1.5**2, abs=0.08))
    expect(page.locator("#trouble")).to_be_hidden()


def test_the_least_sure_stretch_comes_first_and_plays_to_its_end(show, clip, tmp_path):
    page = show(output(tmp_path, clip))
    expect(page.locator(".sureness")).to_have_text(["30% sure", "45% sure", "90% sure"])
    expect(page.locator("#strangers .card")).to_contain_text("Speaks 4.0 s in 2 turns")
    page.locator("#doubts button").first.click()
    eventually(lambda: position(page) >= 5)
    expect(page.locator("#play")).to_have_text("Play")
    assert position(page) < 7
    page.fill("#position", "4.5")
    expect(page.locator("#speakers")).to_contain_text("alice (not in view)")
    expect(page.locator(".box:not(.speaking)")).to_have_count(1)

    page.get_by_label("Hear stranger-1").click()
    eventually(lambda: 3 <= position(page) < 4.4)
    expect(page.locator("#trouble")).to_be_hidden()


def test_everything_works_by_keyboard(show, clip, tmp_path):
    page = show(output(tmp_path, clip))
    expect(page.locator("#play")).to_be_enabled()

    def tab_to(target):
        for _ in range(20):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail("Tab does not reach it")

    page.keyboard.press("ArrowRight")
    assert position(page) == 5
    tab_to(page.get_by_label("stranger-1 is heard"))
    for key, expected in (("ArrowRight", 7), ("ArrowLeft", 1), ("Enter", 7), ("Enter", 1)):
        page.keyboard.press(key)
        assert position(page) == expected
    for key, shown in (("k", "Pause"), ("Space", "Play")):
        page.keyboard.press(key)
        expect(page.locator("#play")).to_have_text(shown)
    tab_to(page.get_by_label("Name for stranger-1"))
    page.keyboard.type("kay k")
    expect(page.locator(".box")).to_have_text("kay k")
    tab_to(page.locator("#save"))
    with page.expect_download() as saved:
        page.keyboard.press("Enter")
    assert saved.value.path().read_bytes() == b'\xef\xbb\xbfstranger,name\nstranger-1,"kay k"\n'


def test_names_and_paths_stay_text(show, clip, tmp_path):
    home = tmp_path / HOSTILE
    home.mkdir(parents=True)
    path = shutil.copy(clip, home / '<!--"it\'s" #2 50%?\\ é.mp4')
    turns = [(1, 2, HOSTILE, 0.5, 1), *((n, n + 1, f"stranger-{n}", 0, 1) for n in (2, 3))]
    folder = output(home, path, turns, run=home / "run", faults={home: HOSTILE}, notices=[HOSTILE])
    page = show(folder)
    expect(page.locator("#play")).to_be_enabled()
    for selector in ("#named h3", "#doubts .who", "header p.notice", "header li"):
        expect(page.locator(selector)).to_have_text(HOSTILE)

    files = set()
    for name in ("first", f'=HYPERLINK("a,b") {HOSTILE}'):
        page.get_by_label("Name for stranger-1").fill(f" {name} ")
        page.get_by_label("Name for stranger-3").fill(HOSTILE)
        with page.expect_download() as saved:
            page.click("#save")
        files.add(saved.value.suggested_filename)
    assert dict(read_names(saved.value.path())) == {"stranger-1": name, "stranger-3": HOSTILE}
    assert b"\"'=HYPERLINK" in saved.value.path().read_bytes() and len(files) == 2
    expect(page.locator(".box")).to_have_text(name)

    script = "printf '%s\\n' " + page.text_content("#command")
    words = subprocess.check_output(["/bin/sh", "-c", script], env={"HOME": "/h"}, text=True)
    assert words.splitlines() == [
        *("avreid", "enrol", str(home / "run"), "--from", str(folder)),
        *("--names", f"/h/Downloads/{saved.value.suggested_filename}"),
    ]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.ts", {}, "cannot open a.ts"),
        ("a.mp4", {"video_codec": "mpeg4"}, "cannot show the picture"),
        ("a.mp4", {"audio_codec": "alac"}, "cannot play the sound"),
        ("a.mp4", {"start": 4}, "cannot skip beyond 0:06"),
        ("camera", None, "No recording was kept"),
    ],
)
def test_it_says_what_it_cannot_play(show, tmp_path, name, options, message):
    if options is not None:
        film(tmp_path / name, **options)
    page = show(output(tmp_path, tmp_path / name, pictures=options is None))
    page.get_by_label("Hear stranger-1").click()
    expect(page.locator("#trouble")).to_contain_text(message)
    # Strangers are enrolled from the recording, whether or not the browser can play it.
    expect(page.locator(".name, #command")).to_have_count(0 if options is None else 2)
    page.locator("#doubts button").first.click()
    expect(page.locator(".box")).to_have_text("stranger-1")
    assert position(page) >= 4


def test_a_recording_is_found_after_a_move(show, clip, tmp_path):
    (tmp_path / "old").mkdir()
    output(tmp_path / "old", shutil.copy(clip, tmp_path / "old/#1.mp4"))
    new = (tmp_path / "old").rename(tmp_path / "new")
    expect(show(new / "out").locator("#play")).to_be_enabled()

    page = show((new / "out").rename(tmp_path / "alone"))
    expect(page.locator("button.portrait")).to_have_text("no picture")
    page.set_input_files("#locate input", clip)
    expect(page.locator("#play")).to_be_enabled()
    expect(page.locator("canvas.drawn")).to_have_count(1)


@pytest.mark.parametrize("pictures", [False, True])
def test_photos_sound_and_damage(show, clip, tmp_path, pictures):
    PIL.Image.fromarray(picture()).save(tmp_path / "photo.png")
    sources = [
        Source(tmp_path / "photo.png", seconds=1, size=SIZE),
        Source(write_media(tmp_path / "call.m4a", sound=np.zeros(32_000)), seconds=2),
        Source(clip, seconds=10, size=SIZE),
    ]
    sources[2].damage.add(10, 20, "it is cut short")
    turns = [(0.2, 0.8, "stranger-1", 0, 1)]
    page = show(write_output(tmp_path / "out", sources, turns, "stranger-1", pictures=pictures))
    eventually(lambda: redness(page, ".box") > 0.7)
    expect(page.locator("#controls")).to_be_hidden()
    page.select_option("#recordings", label="call.m4a")
    page.click("#play")
    eventually(lambda: position(page) > 0.2)
    expect(page.locator("#screen")).to_be_hidden()
    expect(page.locator(".lane")).to_have_count(1)
    page.select_option("#recordings", label="clip.mp4 (partly damaged)")
    expect(page.get_by_label("it is cut short").locator("path")).to_be_visible()
    expect(page.locator("#trouble")).to_be_hidden()


def test_nobody_at_all(show, clip, tmp_path):
    page = show(write_output(tmp_path / "out", [Source(clip, seconds=10, size=SIZE)], []))
    expect(page.locator("#lanes")).to_contain_text("Nobody was seen or heard")
    expect(page.locator("#play")).to_be_enabled()


def test_an_hour_at_phone_width(show, tmp_path):
    labels = ["stranger-1", "w" * 200, *(f"stranger-{n}" for n in range(2, 12))]
    turns = [(2 * n + 0.5, 2 * n + 2, labels[n % 12], 0.5, 1 - n / 4000) for n in range(1799)]
    source = Source(tmp_path / ("long" * 50), seconds=3600, size=SIZE)
    folder = write_output(tmp_path / "out", [source], turns, "stranger-1")
    assert (folder / "report.html").stat().st_size < 1e6
    page = show(folder, width=360)
    page.locator("#doubts button").first.click()
    expect(page.locator("#time")).to_have_text("59:56 / 1:00:00")
    while page.is_enabled("#zoom-in"):
        page.click("#zoom-in")
    expect(page.locator("#playhead")).to_be_in_viewport()
    expect(page.get_by_text("59:55", exact=True)).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_from_footage_to_a_page_that_plays(show, talk, tmp_path):
    found = avreid.diarize(
        talk, tmp_path / "out", pictures=True, config="paper", overrides=CALIBRATED
    )
    page = show(found.folder)
    expect(page.locator(".name")).to_have_count(3)
    expect(page.locator(".portrait img")).to_have_count(2)
    page.fill("#position", "1.5")
    expect(page.locator(".box")).to_have_count(2)
    expect(page.locator(".box.speaking")).to_have_count(1)
    expect(page.locator("#picture video")).to_have_js_property("videoWidth", 320)
    expect(page.locator("#command")).to_contain_text(f"avreid enrol people --from {found.folder}")
