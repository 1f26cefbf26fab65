"""The console in Chromium, with and without scripts."""

import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

import deedlog
from tests.support.browser import HOLD_GUARD, shoot, visit  # noqa: F401
from tests.support.postgres import until
from tests.support.processes import command
from tests.support.world import ask, said, time_out

# ruff: noqa: F811
pytestmark = [pytest.mark.browser, pytest.mark.slow]
TAU_BENCH = Path(__file__).parents[4] / "shared/data/tau-bench/airline.jsonl"


@pytest.fixture
def store(tmp_path):
    return tmp_path / "desk"


def column(page, name):
    return page.locator(f"td[data-column={name}] .card")


def fill(field, text):
    """Once its page has loaded, since loading ends by moving the focus to the part that the address names."""
    field.wait_for()
    field.page.wait_for_load_state()
    field.fill(text)


def test_the_demos_run_is_replayed_by_keyboard_and_its_address_can_be_shared(serve, store, visit):
    command("demo", "--store", store)
    served = serve(store)
    page = visit(served.url, served.admin)
    page.get_by_role("link", name="cancel-1842").click()
    expect(column(page, "business").last).to_contain_text("refunded")
    shoot(page, "run")
    page.get_by_role("slider").focus()
    for _ in range(5):
        page.keyboard.press("ArrowLeft")
    expect(page).to_have_url(f"{served.url}/runs/cancel-1842?at=10")
    expect(page.locator("thead")).to_contain_text("refund unknown")
    assert "re_1" not in page.inner_text("main")

    without_scripts = visit(served.url, served.admin, java_script_enabled=False, color_scheme="dark")
    without_scripts.goto(page.url)
    assert without_scripts.inner_text("#timeline") == page.inner_text("#timeline")
    without_scripts.get_by_role("slider").press("ArrowRight")
    without_scripts.get_by_role("button", name="Move").click()
    expect(column(without_scripts, "business").last).to_contain_text("billing has re_1")

    page.keyboard.press("Home")
    expect(page.locator("#timeline")).to_contain_text("Before it began")
    page.keyboard.press("End")
    page.get_by_role("link", name="approval granted").press("Enter")
    with deedlog.open(store) as mem:
        expect(page.locator("dl")).to_contain_text(next(mem.events(types="approval.granted")).link.hex())


def test_a_slider_that_is_moved_before_its_script_arrives_is_followed(served, mem, refund, visit):
    ask(mem.run("r"), refund)
    page, held = visit(served.url, served.admin), []
    page.route("**/console.js", lambda route: held.append(route))
    page.goto("/runs/r", wait_until="commit")
    page.get_by_role("slider").press("Home")
    expect(page.locator("#timeline")).to_contain_text("approval requested")
    until(lambda: page.wait_for_timeout(1) or held)  # Playwright handles a route only while it is being called.
    held.pop().continue_()
    expect(page.locator("#timeline")).to_contain_text("Before it began")


def test_a_person_decides_settles_and_acknowledges(serve, store, visit, billing):
    with deedlog.open(store) as mem:
        approval = ask(mem.run("r"), billing.refund(approval=True), order=7)
        time_out(mem.run("r"), billing.refund(), billing, "after")
        billing.pay("order-1842-refund")
        mem.backup(store.with_name("backup"))
        served = serve(store, providers=[billing.provider()], backups=store.with_name("backup"))
        page = visit(served.url, served.admin)
        page.get_by_role("link", name="waiting for approval").click()
        expect(page.locator(".arguments").last).to_have_text("order7 cents4800")
        fill(page.get_by_label("Reason"), "Checked the order")
        page.keyboard.press("Enter")
        assert mem.approval(approval).status == "waiting"
        page.keyboard.press("Tab"), page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text("You approved refund (order: 7, cents: 4800)")
        fill(page.get_by_label("What you checked"), "It is in billing")
        fill(page.get_by_label("Its id there"), "re_1")
        page.get_by_role("button", name="It happened").click()
        expect(page.locator("main")).to_contain_text("Every outcome is known")
        assert mem.effect("order-1842-refund").status == "succeeded"

        page.get_by_role("link", name="Findings").click()
        page.get_by_role("button", name="Check now").click()
        twice = page.locator("article", has_text="Duplicate effect")
        expect(twice).to_contain_text("receipt re_2")
        fill(twice.get_by_role("textbox"), "Taken back")
        twice.get_by_role("button", name="Acknowledge").click()
        expect(twice).to_contain_text("Acknowledged by operator")
        page.get_by_role("link", name="Store").click()
        page.get_by_role("button", name="Verify now").click()
        expect(page.locator("main")).to_contain_text("intact")
        expect(page.locator("main")).to_contain_text("verified when it was made")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()


@pytest.mark.parametrize("has_scripts", [True, False])
def test_a_second_click_presses_nothing_wherever_it_lands(served, mem, billing, visit, has_scripts):
    approvals = [ask(mem.run("r"), billing.refund(approval=True), order=order) for order in range(6)]
    page = visit(served.url, served.admin, java_script_enabled=has_scripts)
    page.goto("/inbox")
    page.get_by_role("button", name="Approve").first.click()
    page.wait_for_url("**#done")
    assert page.evaluate(HOLD_GUARD)
    for name in ("Approve", "Deny", "Revoke"):
        page.get_by_role("button", name=name).first.click(force=True)
    assert [mem.approval(each).status for each in approvals] == ["granted", *["waiting"] * 5]
    page.evaluate("document.getAnimations().forEach((each) => each.finish())")
    page.get_by_role("button", name="Revoke").click()
    expect(page.get_by_role("status")).to_contain_text("You revoked refund (order: 0, cents: 4800)")
    assert [mem.approval(each).status for each in approvals] == ["denied", *["waiting"] * 5]


def test_the_end_of_a_check_does_not_wipe_what_is_being_typed(serve, store, mem, billing, visit):
    mem.run("r").call(billing.refund(), order=1842, cents=4800)
    billing.pay("order-1842-refund")
    served, go_on = serve(store, providers=[billing.provider()]), threading.Event()
    report = served.client(served.admin).reconcile()
    served.server.tenants.get("default").reconcile_job.start(lambda _: go_on.wait(30) and report, 0)
    typing, idle = (visit(served.url, served.admin) for _ in range(2))
    typing.goto("/findings"), idle.goto("/findings")
    fill(typing.get_by_role("textbox"), "Half a thou")
    go_on.set()
    expect(typing.get_by_role("status")).to_contain_text("It has finished")
    expect(typing.get_by_role("textbox")).to_have_value("Half a thou")
    expect(idle.get_by_role("status")).to_have_count(0)


def test_stored_text_stays_text_on_every_page_and_no_page_is_wider_than_a_phone(served, mem, billing, visit):
    page = visit(served.url, served.admin)
    for address in ("/", "/runs", "/conversations", "/inbox", "/findings", "/search", "/store"):
        page.goto(address)
        expect(page.locator(".empty").first).to_be_visible()
    bait = "\"'><img src=x onerror=alert(1) class=bait></title><script>alert(2)</script>{{7*7}}/\u202e"
    call = {"id": bait, "function": {"name": bait, "arguments": bait}}
    chat = mem.conversation(bait, user=bait)
    chat.extend(
        [
            said(f"{bait} \ud83d {'x' * 300}", bait),
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": bait, "name": bait, "content": bait},
        ]
    )
    chat.fork(f"{bait}2").append(said(bait))
    chat.context(10_000)
    run = mem.run(bait, conversation=bait)
    ask(run, billing.refund(approval=True, name=bait), cents={bait: bait}, order=bait)
    time_out(run, billing.refund(key=lambda **_: bait, record=lambda **_: bait), billing, "before")
    served.http(served.admin).post("/v1/reconciliations", json={})
    page.set_viewport_size({"width": 390, "height": 800})
    waiting, seen, showing = ["/", "/search?q=onerror"], set(), 0
    while waiting:
        if (address := waiting.pop()) not in seen:
            seen.add(address)
            answer = page.goto(address)
            assert (answer.status, "default-src 'none'" in answer.headers["content-security-policy"]) == (200, True)
            baits, text, width, links = page.evaluate(
                """[document.querySelectorAll('.bait').length, document.body.innerText,
                    document.documentElement.scrollWidth, [...document.links].map(a => a.getAttribute('href'))]"""
            )
            assert (baits, "\u202e" in text, width) == (0, False, 390), address
            showing += "onerror=alert(1)" in text
            waiting += (
                each for each in links if each.startswith("/") and not any(word in each for word in ("at=", "since="))
            )
    assert showing > 20


def test_an_imported_transcript_shows_its_tool_calls_beside_what_was_said(serve, store, visit):
    if not TAU_BENCH.exists():
        pytest.skip("the public data sets are not here")
    command("import", TAU_BENCH, "--store", store)
    served = serve(store)
    page = visit(served.url, served.admin)
    page.goto("/search?q=JFK+to+Seattle+on+May+20th")
    page.locator(".card a").first.click()
    expect(page.locator(".found")).to_be_in_viewport()
    page.get_by_role("link", name="Timeline").click()
    page.get_by_role("slider").press("End")
    expect(column(page, "execution").first).to_contain_text("calls get_user_details")
    shoot(page, "transcript")
    column(page, "conversation").first.click()
    expect(page.locator(".card")).to_contain_text("Airline Agent Policy")
