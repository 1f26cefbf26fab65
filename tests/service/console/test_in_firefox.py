"""A smoke test in Firefox: the script, the guard against a second click, and the layout."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.browser import HOLD_GUARD, require
from tests.support.world import ask, said

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = os.path.realpath(require("firefox-esr"))
    options.add_argument("-headless")
    driver = require(os.environ.get("DEEDLOG_TEST_GECKODRIVER") or "geckodriver")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        yield browser


def test_a_lead_signs_in_approves_once_and_replays_the_run(served, mem, refund, firefox):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def wait_for(words):
        """On a page that has loaded: until its style sheet has, a click is lost."""
        text = "return document.readyState == 'complete' && document.body.innerText"  # None, if the page is left.
        WebDriverWait(firefox, 30, 0.05).until(lambda _: words in (firefox.execute_script(text) or ""))

    mem.conversation("c", user="ann").append(said("Please refund these"))
    approvals = [ask(mem.run("r", conversation="c"), refund, order=order) for order in range(3)]
    firefox.get(f"{served.url}/inbox")
    find("[name=token]").send_keys(served.admin, Keys.ENTER)
    wait_for("Please refund these")
    find("[value=approve]").click()
    wait_for("You approved refund of 48.00 USD")
    assert firefox.execute_script(f"return {HOLD_GUARD}")
    firefox.execute_script("arguments[0].scrollIntoView({block: 'center'})", following := find("[value=approve]"))
    ActionChains(firefox).click(following).perform()

    firefox.get(f"{served.url}/runs/r")
    wait_for("approval granted")
    assert [mem.approval(each).status for each in approvals] == ["granted", "waiting", "waiting"]
    assert firefox.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    find("#slider").send_keys(Keys.HOME)
    wait_for("Move the slider to the right")
