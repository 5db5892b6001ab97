"""The page, in Chromium."""

import shutil

import pytest
from PIL import Image, ImageDraw
from selenium import webdriver
from selenium.webdriver.common.by import By

from bench.drawing import font
from bench.paths import CONFIG
from bench.serving.process import Server, eventually
from bench.serving.toys import PICTURE, write

MARKUP = "<img src=x onerror=alert(1)>"
DROP = """
const files = new DataTransfer();
files.items.add(new File([new Uint8Array(arguments[0])], arguments[1]));
const drop = new DragEvent("drop", {dataTransfer: files, bubbles: true, cancelable: true});
document.getElementById("drop").dispatchEvent(drop);
"""


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for option in (
        "headless",
        "no-sandbox",
        "no-proxy-server",
        "disable-background-networking",
        "window-size=1400,1200",
    ):
        options.add_argument(f"--{option}")
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


def shown(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def choose(browser, name):
    eventually(lambda: name in shown(browser, "#rows button"))
    next(
        button
        for button in browser.find_elements(By.CSS_SELECTOR, "#rows button")
        if button.text == name
    ).click()


def test_markup_in_names_and_results_stays_text(browser, repository, tmp_path):
    write(
        repository / MARKUP / "pipeline.yaml", CONFIG.read_text().replace("heatmap", "<b>heat</b>")
    )
    write(repository / "broken/config.pbtxt", f'backend: "{MARKUP}"')
    image = Image.new("RGB", (700, 120), "white")
    ImageDraw.Draw(image).text((20, 40), "<b>bold</b> and <i>more</i>", "black", font("mono", 36))
    image.save(tmp_path / "<u>.png")
    with Server(repository) as server:
        browser.get(f"http://{server.http}/")
        choose(browser, MARKUP)
        browser.find_element(By.ID, "file").send_keys(str(tmp_path / "<u>.png"))
        eventually(lambda: "<u>.png: answered" in shown(browser, "#verdict")[0])
        eventually(lambda: any(MARKUP in holder for holder in shown(browser, "#holders li")))
        assert (
            "<b>bold</b>" in shown(browser, "#picture text")[0]
            and "<b>bold</b>" in shown(browser, "#outputs")[0]
        )
        assert len(shown(browser, "#picture polygon")) == 1 and "<b>heat</b>" in shown(
            browser, "#graph text"
        )
        assert any(f"back end '{MARKUP}'" in cell for cell in shown(browser, "#rows td"))
        assert not shown(browser, "img, b, u")
        requested = browser.execute_script(
            "return performance.getEntriesByType('resource').map(e => e.name)"
        )
        assert all(url.startswith(f"http://{server.http}/") for url in requested)
        assert not [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]


def test_it_asks_for_the_token_and_takes_a_dropped_file(browser, tmp_path, png):
    write(tmp_path / "models/picture/pipeline.yaml", PICTURE)
    with Server(tmp_path / "models", "--token-file", write(tmp_path / "token", "s3cret")) as server:
        browser.get(f"http://{server.http}/")
        field = browser.find_element(By.ID, "token")
        eventually(field.is_displayed)
        field.send_keys("s3cret\n")
        choose(browser, "picture")
        browser.execute_script(DROP, list(b"no image"), "notes.txt")
        eventually(lambda: "JPEG" in shown(browser, "#verdict")[0])
        browser.execute_script(DROP, list(png), "a.png")
        eventually(lambda: len(shown(browser, "#picture polygon")) == 2)
        eventually(lambda: shown(browser, "#rows td")[-2:] == ["1", "1"])


def test_a_page_from_another_origin_cannot_post(browser, repository):
    with Server(repository, "--allow-control") as server:
        browser.get(f"http://localhost:{server.http.split(':')[1]}/v2")
        post = (
            "fetch(arguments[0], {method: 'POST', mode: 'no-cors'}).then(r => arguments[1](r.type))"
        )
        unload = f"http://{server.http}/v2/repository/models/add/unload"
        assert browser.execute_async_script(post, unload) == "opaque"
        assert server.get("/v2/models/add/ready").status == 200
