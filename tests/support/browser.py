"""Chromium, for the console's tests. DEEDLOG_TEST_SHOTS names a folder for pictures."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# An animation guards the buttons after a decision, and a slow machine outlasts it. This script starts it again, holds
# it at half a second, and gives the number of guarded buttons.
HOLD_GUARD = """(() => {
    const classes = document.body.className;
    document.body.className = "";
    document.getAnimations();
    document.body.className = classes;
    return document.getAnimations().map((each) => (each.pause(), (each.currentTime = 500))).length;
})()"""


def require(program):
    if (path := shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"NOT TESTED: {program} is not installed")
    return path


@pytest.fixture
def visit(serve):
    """For each test, since Playwright keeps an event loop running in this thread. Any error in a page fails it.

    A page may be loading at any time, so this asks for `serve`, whose servers then stop after the browser.
    """
    complaints = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"), args=QUIET)

        def note(message):
            is_ours = not message.page.url.startswith("http://localhost")  # That is the sign-in provider.
            if message.type == "error" and is_ours and "status of 40" not in message.text:
                complaints.append(message.text)

        def open_page(url, token=None, **options):
            page = browser.new_page(base_url=url, **{"viewport": {"width": 1280, "height": 900}} | options)
            page.on("console", note)
            page.on("pageerror", complaints.append)
            page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
            if token:
                page.goto(f"/signin?token={token}")
            return page

        yield open_page
        browser.close()
    assert complaints == [], complaints


def shoot(page, name):
    if folder := os.environ.get("DEEDLOG_TEST_SHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
