"""The viewer in Chromium, and the other questions about a million rows."""

import shutil
import subprocess
import time

import inputs
import psutil
from measure import RECORDMILL, Bench, run_once, show, timed
from playwright.sync_api import sync_playwright

KEYED = "--label=Survived", "--key=PassengerId"
SCROLLING = """async () => {
  const times = [];
  for (let last = performance.now(); times.length < 300; last += times.at(-1)) {
    grid.element.scrollTop += 40 / grid.measure().speed;
    await new Promise(requestAnimationFrame);
    times.push(performance.now() - last);
  }
  return times.sort((a, b) => a - b)[285];
}"""


def run(bench: Bench) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for title, *build in [
            ("12,000 photos", "images", inputs.photos(bench, 12_000), "--size=208"),
            ("A million rows", "table", inputs.rows(bench, 10**6), *KEYED),
        ]:
            shutil.rmtree(bench.output, ignore_errors=True)
            built = run_once(bench.build(*build))
            view(bench, title, browser.new_page())
    commands = {
        "head --where, on the key": ["head", "--where=PassengerId = 7"],
        "head --where, on a column": ["head", "--where=Age > 79"],
        "history": ["history", "7"],
        "report": ["report", bench.work / "report.html"],
        "verify": ["verify"],
        "erase": ["erase", "--where=PassengerId = 7", "--yes"],
    }
    runs = {
        it: [run_once([*RECORDMILL, name, bench.output, *more])]
        for it, (name, *more) in commands.items()
    }
    show(title, {"The build": [built], **runs})


def view(bench: Bench, title: str, page) -> None:
    started, command = time.perf_counter(), [*RECORDMILL, "view", bench.output, "--no-browser"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, waited = server.stdout.readline().strip(), time.perf_counter() - started
            screen = timed(lambda: (page.goto(address), page.locator(".card").nth(9).wait_for()))
            frame, found = page.evaluate(SCROLLING), {}
            for query in "search=77", "sort=-key":
                url = f"{address}examples?count=120&{query}"
                found[query] = round(timed(lambda url=url: page.request.get(url)).seconds, 2)
            print(
                f"{title}: the address after {waited:.2f} s, the first screen {screen.seconds:.2f} "
                f"s later, 95% of frames within {frame:.0f} ms, {found}, "
                f"{server.memory_info().rss / 1e6:.0f} MB"
            )
        finally:
            server.terminate()
