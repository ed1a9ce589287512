"""The page at the root, in headless Chromium."""

import base64
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.ui import Select

from tests.pictures.pages import coloured_lines, saved
from tests.support.server import ROOT, Server, wait_until

SAMPLE = ROOT / "models/sample.png"
DROP = """
const dataTransfer = new DataTransfer();
dataTransfer.items.add(new File([Uint8Array.from(atob(arguments[0]), c => c.charCodeAt(0))], "<i>dropped</i>"));
document.getElementById("drop").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
"""


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-dev-shm-usage disable-background-networking disable-component-update"
    for flag in [*flags.split(), "window-size=1200,800", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


class Page:
    def __init__(self, browser, url):
        self.browser = browser
        browser.get(url)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector
        )

    def wait_for(self, words):
        wait_until(lambda: words in self.texts("#status")[0], 20, words)

    def pick(self, model):
        wait_until(lambda: self.all("option"), 20)
        Select(self.all("#model")[0]).select_by_value(model)

    def drop(self, data):
        self.browser.execute_script(DROP, base64.b64encode(data).decode())


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    with start_chromium() as browser:
        yield browser


def test_only_a_browser_gets_the_page_and_it_may_load_nothing_else(server):
    assert server.http.get("/").json() == {"status": "alive"}
    page = server.http.get("/", headers={"accept": "text/html,*/*;q=0.8"})
    assert page.headers["content-type"].startswith("text/html")
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert "://" not in page.text


@pytest.mark.slow
def test_a_chosen_picture_shows_its_boxes_and_the_time_of_each_stage(browser, server):
    page = Page(browser, server.url)
    page.pick("shapes")
    page.all("#file")[0].send_keys(str(SAMPLE))
    page.wait_for("320 \u00d7 200, 3 results")
    assert sorted(page.texts("#results td:first-child")) == ["circle", "square", "triangle"]
    assert {"decode", "preprocess", "compute", "postprocess", "total"} <= set(page.texts("#stages td"))
    picture, box = page.all("svg image")[0].rect, page.all("svg polygon")[0].rect
    x1 = server.http.post("/v1/models/shapes/image", content=SAMPLE.read_bytes()).json()["results"][0]["box"][0]
    assert (box["x"] - picture["x"]) / picture["width"] * 320 == pytest.approx(x1, abs=2)
    assert browser.get_log("browser") == []


@pytest.mark.slow
def test_text_labels_and_file_names_stay_text(browser, server):
    page = Page(browser, server.url)
    page.pick("ocr")
    page.drop(saved(coloured_lines(), "TIFF", save_all=True, append_images=[coloured_lines()]))
    page.wait_for("<i>dropped</i>: page 1 of 2")
    assert page.texts("#results td:first-child") == ["<b>R</b>", "BB"]
    assert page.all("b, i") == []
    page.pick("channels")
    wait_until(lambda: "<img src=x>" in page.texts("#results td"), 20)
    assert (page.all("img"), len(page.all("svg mask"))) == ([], 2)
    page.drop(b"no picture")
    page.wait_for("not a picture")


@pytest.mark.slow
def test_the_page_asks_for_the_api_key(browser):
    with Server(env={"OARLOCK_API_KEY": "secret"}) as server:
        page = Page(browser, server.url)
        page.wait_for("API key")
        page.all("#key")[0].send_keys("secret\t")
        page.pick("shapes")
        page.drop(SAMPLE.read_bytes())
        page.wait_for("3 results")
