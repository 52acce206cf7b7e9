"""The report, in Chromium."""

import itertools
import shutil
import threading
import time

import pytest
from playwright.sync_api import expect, sync_playwright

HOSTILE = "</textarea></script><script>window.pwned = 1</script><img src=x onerror='window.pwned = 1'>"


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        problems = []
        page.on("pageerror", problems.append)
        page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
        yield page
        assert problems == []


@pytest.fixture
def report(programs, model, page, tmp_path):
    model.rewrite, model.wrong = f"Repeat the word in CAPITALS. {HOSTILE}", HOSTILE
    programs.run("test-trainer", "train")
    page.goto((tmp_path / ".agentl/runs/1/report.html").as_uri())
    return page


def test_it_leads_with_the_verdict_and_text_stays_text(report):
    expect(report.locator("h1")).to_have_text("Improved")
    expect(report.locator("header")).to_contain_text("95% interval")
    expect(report.locator("#result ins").last).to_contain_text(HOSTILE)
    expect(report.locator("#rows-Fixed summary")).to_contain_text("30")
    expect(report.locator("#candidate-1 blockquote, #candidate-2 blockquote").first).to_contain_text(HOSTILE)
    assert report.evaluate("[window.pwned, document.scripts.length, document.images.length]") == [None, 1, 0]


def test_traces_filter_and_open_by_keyboard(report):
    report.locator("#filter-text").focus()
    report.keyboard.type("onerror")
    for key in ["Tab", "Tab", "ArrowDown"]:
        report.keyboard.press(key)
    expect(report.locator("#traces details:visible")).to_have_count(30)
    for key in ["Tab", "Enter"]:
        report.keyboard.press(key)
    expect(report.locator("#traces details[open] dl")).to_contain_text(HOSTILE)


def test_it_is_light_or_dark_and_fits_a_phone(report):
    def background():
        return report.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    report.emulate_media(color_scheme="dark")
    assert background() != light
    report.locator("#theme").press("Enter")
    assert background() == light
    report.set_viewport_size({"width": 390, "height": 800})
    assert report.evaluate("document.documentElement.scrollWidth") <= 390


def test_it_follows_a_run(programs, model, page, tmp_path):
    calls, reached, released = itertools.count(), threading.Event(), threading.Event()
    model.gate = lambda: next(calls) == 100 and (reached.set(), released.wait())
    training = programs.start("test-trainer", "train")
    reached.wait(60)
    following = programs.start("test-agentl", "report", "--follow", "--out", "live.html")
    while not (tmp_path / "live.html").exists() and following.poll() is None:
        time.sleep(0.05)
    page.goto((tmp_path / "live.html").as_uri())
    expect(page.locator("h1")).to_have_text("Running")
    page.locator("#candidate-0 summary").click()
    released.set()
    expect(page.locator("h1")).to_have_text("Improved", timeout=30_000)
    expect(page.locator("#candidate-0")).to_have_attribute("open", "")
    programs.finish(training)
    programs.finish(following)
