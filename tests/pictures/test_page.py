"""The page at the root, in headless Chromium."""

import base64
import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select

from tests.pictures.pages import coloured_lines, saved, stored_turned
from tests.service.scripted import Script, ScriptedServer
from tests.support.server import ROOT, Server, wait_until

SAMPLE = ROOT / "models/sample.png"
DROP = """
const dataTransfer = new DataTransfer();
dataTransfer.items.add(new File([Uint8Array.from(atob(arguments[0]), c => c.charCodeAt(0))], arguments[1]));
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
        wait_until(lambda: words in self.texts("#status")[0], 60, words)

    def pick(self, model):
        wait_until(lambda: model in self.texts("option") and "loading" not in self.texts("#status")[0])
        Select(self.all("#model")[0]).select_by_value(model)

    def drop(self, data, name="<i>dropped</i>"):
        self.browser.execute_script(DROP, base64.b64encode(data).decode(), name)

    def one(self, selector):
        return self.browser.find_element("css selector", selector)

    def picture(self):
        """What the screen shows of it."""
        return Image.open(io.BytesIO(self.one("svg image").screenshot_as_png)).convert("RGB")

    def colour_at(self, x, y):
        picture = self.picture()
        return picture.getpixel((int(x * picture.width), int(y * picture.height)))

    def hold_requests(self):
        """Until `release()` is called in the page."""
        self.browser.execute_script(
            "const send = fetch, gate = new Promise(go => window.release = go);"
            "window.fetch = (...given) => gate.then(() => send(...given))"
        )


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
    for text in (b"no picture", b'{"notes": 1}', b"[section]", b"https://example.invalid/a.png"):
        page.drop(text, name := f"{len(text)}.txt")
        page.wait_for(f"{name}: not a picture")
        assert not page.one("#answer").is_displayed()


def two_colours(first="red", second="blue"):
    picture = Image.new("RGB", (200, 100), first)
    picture.paste(second, (100, 0, 200, 100))
    return picture


def test_the_picture_route_gives_the_pixels_that_the_models_get(server):
    def post(data, query=""):
        return server.http.post(f"/v1/models/ocr/picture?{query}", content=data)

    reply = post(stored_turned(two_colours(), 6, "PNG"))
    assert reply.headers["content-type"] == "image/png"
    assert np.array_equal(Image.open(io.BytesIO(reply.content)), two_colours())
    small = saved(two_colours())
    assert Image.open(io.BytesIO(post(small, "format=jpeg").content)).format == "JPEG"
    for data, query, status, words in [
        (small, "page=2", 400, "no page 2"),
        (small, "format=svg", 400, "png or jpeg"),
        (small, "threshold=1", 400, "threshold"),
        (saved(Image.new("1", (5000, 5000))), "", 413, "pixels"),
    ]:
        reply = post(data, query)
        assert (reply.status_code, words in reply.text) == (status, True), reply.text
    wait_until(lambda: server.metric("oarlock_request_bytes") == 0)


@pytest.mark.slow
def test_pages_and_turned_pictures_show_as_the_server_saw_them_and_zoom(browser, server):
    def is_near(colour, wanted):
        return np.abs(np.subtract(colour, wanted)).max() < 30

    page = Page(browser, server.url)
    page.pick("shapes")
    page.one("#threshold").send_keys("1\t")
    page.drop(stored_turned(two_colours(), 6, "WEBP"), "turned")
    page.wait_for("turned: 200 \u00d7 100")
    wait_until(lambda: is_near(page.colour_at(0.25, 0.75), (255, 0, 0)))
    assert is_near(page.colour_at(0.75, 0.25), (0, 0, 255))
    for kind in ("PDF", "TIFF"):
        page.drop(saved(two_colours(), kind, save_all=True, append_images=[two_colours("lime")]), kind)
        page.wait_for(f"{kind}: page 1 of 2")
        wait_until(lambda: is_near(page.colour_at(0.25, 0.5), (255, 0, 0)))
        page.one("#next").click()
        page.wait_for(f"{kind}: page 2 of 2")
        wait_until(lambda: is_near(page.colour_at(0.25, 0.5), (0, 255, 0)))
        assert not page.one("#next").is_enabled()
    fitted = page.one("svg").rect["width"]
    page.one("#zoom-in").click()
    assert page.one("svg").rect["width"] == pytest.approx(2 * fitted, abs=2)
    page.one("#fit").click()
    assert page.one("svg").rect["width"] == pytest.approx(fitted, abs=2)


@pytest.mark.slow
def test_a_pipeline_is_chosen_first_and_its_text_is_copied_without_scores(browser, server):
    page = Page(browser, server.url)
    page.drop(saved(coloured_lines()))
    page.wait_for("2 results")
    browser.execute_cdp_cmd("Browser.grantPermissions", {"permissions": ["clipboardReadWrite"]})
    page.one("#copy").click()
    assert browser.execute_script("return navigator.clipboard.readText()") == "<b>R</b>\nBB"
    page.one("[value=text]").click()
    assert page.one("#text").text == "<b>R</b>\nBB"
    page.one("[value=markdown]").click()
    markdown = server.http.post("/v1/models/ocr/document?format=markdown", content=saved(coloured_lines())).text
    wait_until(lambda: page.one("#text").get_property("textContent") == markdown)
    assert "BB" in markdown
    assert page.all("b") == []


@pytest.mark.slow
def test_a_documents_labels_stand_in_the_list_and_do_not_cover_its_text(browser, toy_models, tmp_path):
    (tmp_path / "oarlock.yaml").write_text("task: document\ndetector: ink\nrecognizer: colours")
    with Server(tmp_path, toy_models / "ink", toy_models / "colours") as server:
        blocks = server.http.post(f"/v1/models/{tmp_path.name}/image", content=saved(coloured_lines())).json()
        page = Page(browser, server.url)
        page.drop(saved(coloured_lines()))
        page.wait_for(" result")
        assert page.texts("#results .kind") == [block["label"] for block in blocks["results"]] != []
        assert page.all("svg text") == []


@pytest.mark.slow
def test_the_same_file_can_be_chosen_again_and_old_results_are_dimmed_meanwhile(browser, server):
    page = Page(browser, server.url)
    page.pick("shapes")
    page.one("#file").send_keys(str(SAMPLE))
    page.wait_for("sample.png: 320")
    assert page.one("#file").get_property("value") == ""
    page.drop(saved(two_colours()), "other")
    page.wait_for("other: 200")
    page.hold_requests()
    page.one("#file").send_keys(str(SAMPLE))
    page.wait_for("Reading sample.png")
    assert float(page.one("#answer").value_of_css_property("opacity")) < 0.5
    browser.execute_script("release()")
    page.wait_for("sample.png: 320")
    assert page.one("#answer").value_of_css_property("opacity") == "1"
    page.one("#threshold").send_keys("0.5", Keys.ARROW_UP)
    assert page.one("#threshold").get_property("value") == "0.55"
    browser.get(f"{server.url}/v2")
    browser.back()
    page.pick("shapes")
    assert page.one("#file").get_property("value") == ""


@pytest.mark.slow
def test_labels_can_be_read_on_a_phone(browser, server):
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        page = Page(browser, server.url)
        page.pick("shapes")
        page.drop(saved(Image.open(SAMPLE).resize((960, 600))))
        page.wait_for("960")
        assert 12 <= page.one("svg text").rect["height"] <= 24
        assert browser.execute_script("return document.documentElement.scrollWidth") == 360
    finally:
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.mark.slow
def test_the_key_a_segmenters_colours_and_a_server_that_stops_and_starts(browser, toy_models, tmp_path):
    segmenter = shutil.copytree(toy_models / "channels", tmp_path / "zones")
    (segmenter / "oarlock.yaml").write_text("task: segmentation\nlabels: [background, green, blue]")
    with Server(toy_models / "shapes", segmenter, env={"OARLOCK_API_KEY": "secret"}) as server:
        page = Page(browser, server.url)
        page.wait_for("needs its API key")
        page.one("#key").send_keys("s\u00e9cret\u20ac\t")
        page.wait_for("key is wrong")
        page.one("#key").send_keys(Keys.CONTROL, "a", Keys.NULL, "secret\t")
        page.pick("zones")
        page.drop(saved(two_colours()))
        page.wait_for("2 results")
        wait_until(lambda: page.colour_at(0.25, 0.5) == (255, 0, 0) and page.colour_at(0.75, 0.5) != (0, 0, 255))
        assert len({each.value_of_css_property("background-color") for each in page.all(".swatch")}) == 2
    page.drop(saved(two_colours("blue")), "waiting")
    page.wait_for("Is it still running?")
    with Server(toy_models / "shapes", segmenter, "--port", server.port, env={"OARLOCK_API_KEY": "other"}):
        page.wait_for("key is wrong")
        page.one("#key").send_keys(Keys.CONTROL, "a", Keys.NULL, "other\t")
        page.wait_for("waiting: 200 \u00d7 100, 1 result.")
        assert page.one("#model").get_property("value") == "zones"


@pytest.mark.slow
def test_opened_during_start_up_it_waits_for_the_models(browser, tmp_path):
    script = Script(tmp_path / "slow")
    script.hold("load")
    with ScriptedServer(script.folder, wait=False) as server:
        page = Page(browser, server.url)
        page.drop(SAMPLE.read_bytes(), "early.png")
        page.wait_for("will then read early.png")
        script.release("load")
        page.wait_for("No model on this server takes pictures")
        assert page.texts("option") == ["slow (takes no pictures)"]


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/v2/models/{name}/infer", "/v1/models/{name}/image"])
def test_the_api_page_sends_its_example_once_it_has_the_key(browser, path):
    def click(selector):
        browser.execute_script("arguments[0].click()", wait_until(lambda: page.all(selector), what=selector)[0])

    with Server(env={"OARLOCK_API_KEY": "secret"}) as server:
        page = Page(browser, f"{server.url}/docs")
        click("button.authorize")
        wait_until(lambda: page.all(".auth-container input"))[0].send_keys("secret\n")
        wait_until(lambda: page.all("button.authorize.locked") and "Authorize" not in str(page.texts(".info")))
        for step in (f"[data-path='{path}']", ".try-out__btn", ".execute"):
            click(step)
        assert wait_until(lambda: page.texts(".live-responses-table .response .response-col_status")) == ["200"]
