"""Headless Chromium, with what a page logged and what it asked for."""

import json
import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from support.harness import wait_until

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1400,900",
]

# Where the widest frame of a function is drawn, in the window.
FIND_FRAME = """
const { graph, model } = viewer;
const isWanted = ({ frame }) => model.functions[frame?.fn]?.[0] === arguments[0];
const boxes = graph.rows.flat().filter(isWanted);
const box = boxes.sort((a, b) => b.width - a.width)[0];
if (!box) return null;
graph.reveal(box.frame);
const { left, top } = graph.pane.getBoundingClientRect();
const y = top + (box.frame.depth + 0.5) * ROW_HEIGHT - graph.pane.scrollTop;
return { x: left + box.x + box.width / 2, y, share: box.width / graph.rows[0][0].width };
"""

READ_PIXEL = """
viewer.graph.draw();
const canvas = viewer.graph.canvas, { left, top } = canvas.getBoundingClientRect();
const copy = new OffscreenCanvas(1, 1).getContext("2d");
copy.drawImage(canvas, Math.round(left - arguments[0]), Math.round(top - arguments[1] + 8));
return [...copy.getImageData(0, 0, 1, 1).data];
"""

READ_TABLE = """
return [...document.querySelectorAll(`${arguments[0]} tbody tr:has(.swatch)`)].map(row =>
    [row.querySelector(".swatch + *"), ...[...row.cells].slice(1)].map(cell => cell.textContent));
"""

# The page's own listener runs first.
ON_CHANGE = "addEventListener('hashchange', () => [...arguments].pop()(), { once: true });"
GO = f"{ON_CHANGE} location.hash = arguments[0];"
BACK = f"{ON_CHANGE} history.back();"


class Browser:
    def __init__(self, *flags):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        for flag in [*FLAGS, *flags, *["--no-sandbox"] * (os.geteuid() == 0)]:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        service = Service(shutil.which(os.environ.get("CHROMEDRIVER", "chromedriver")))
        self.driver = webdriver.Chrome(service=service, options=options)
        self.script = self.driver.execute_script

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def open(self, url):
        self.driver.get("about:blank")
        # A tab keeps only 50 steps for Back, and earlier tests must not use them up.
        self.driver.execute_cdp_cmd("Page.resetNavigationHistory", {})
        self.console(), self.requests()
        self.driver.get(str(url))

    def console(self):
        """What has been logged since the last call, as with the next."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def requests(self):
        events = [
            json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")
        ]
        urls = [
            e["params"]["request"]["url"]
            for e in events
            if e["method"] == "Network.requestWillBeSent"
        ]
        return [url for url in urls if not url.startswith("data:")]

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        """In one step, since the page may replace the element between two."""
        return self.script("return document.querySelector(arguments[0]).textContent", selector)

    def choose(self, selector, start):
        """Picks the first option of a list that begins so."""
        options = Select(self.find(selector)).options
        next(option for option in options if option.text.startswith(start)).click()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def search(self, text):
        self.find("#search").send_keys(Keys.CONTROL, "a")
        self.find("#search").send_keys(Keys.DELETE, text)
        return self.text("#matched")

    def table(self, selector="#functions"):
        """Each row's numbers by its name, in their order."""
        return {name: cells for name, *cells in self.script(READ_TABLE, selector)}

    def texts(self, selector):
        return self.script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def click(self, selector, text):
        """Clicks the one of these elements that has the text."""
        self.driver.find_elements(By.CSS_SELECTOR, selector)[
            self.texts(selector).index(text)
        ].click()

    def go(self, fragment):
        """Changes the address as a user who edits it does."""
        self.driver.execute_async_script(GO, fragment)

    def back(self):
        self.driver.execute_async_script(BACK)

    def frame(self, name):
        return self.script(FIND_FRAME, name)

    def colour(self, name):
        place = self.frame(name)
        return self.script(READ_PIXEL, place["x"], place["y"])[:3]

    def pointer(self, *places, holding=None, presses=True):
        """Goes to the first place, and to the others with the button down."""
        actions = ActionChains(self.driver, duration=0)
        if holding:
            actions.key_down(holding)
        for number, (x, y) in enumerate(places):
            actions.w3c_actions.pointer_action.move_to_location(x, y)
            if presses and not number:
                actions.click_and_hold()
        if presses:
            actions.release()
        actions.perform()
        if holding:
            ActionChains(self.driver).key_up(holding).perform()

    def click_frame(self, name, **options):
        place = self.frame(name)
        self.pointer((place["x"], place["y"]), **options)

    def wait_until_shown(self):
        wait_until(lambda: self.find("#main").get_attribute("aria-busy") == "false", 60)
