"""Every kind of page, with something on it, under axe-core: wide and light, and narrow and dark."""

import base64
import os
from datetime import timedelta
from io import BytesIO

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from PIL import Image

import deedlog
from tests.service.console.test_reading import CALL, FAILED
from tests.support.browser import shoot, visit  # noqa: F401
from tests.support.world import KEY, ask, said, time_out

pytestmark = [pytest.mark.browser, pytest.mark.slow]
LOOKS = {"desktop-light": (1280, "light"), "phone-dark": (390, "dark")}
FOR_PICTURES = {"desktop-dark": (1280, "dark"), "phone-light": (390, "light")}
# A word that is broken across lines has a box on each. Names may break at a hyphen.
CHECK = """async () => {
    const broken = [];
    for (const title of document.querySelectorAll("h1, h2, h3, button, .label")) {
        const texts = document.createTreeWalker(title, NodeFilter.SHOW_TEXT);
        while (texts.nextNode()) for (const word of texts.currentNode.data.matchAll(/[a-z]{2,}/gi)) {
            const range = new Range();
            range.setStart(texts.currentNode, word.index), range.setEnd(texts.currentNode, word.index + word[0].length);
            if (range.getClientRects().length > 1) broken.push(`broken word: ${word[0]}`);
        }
    }
    const { violations } = await axe.run({ resultTypes: ["violations"] });
    const wide = document.documentElement.scrollWidth > innerWidth ? ["wider than the screen"] : [];
    return [...broken, ...wide, ...violations.map((each) => `${each.id}: ${each.nodes[0].html}`)];
}"""


def furnish(mem, billing, clock):
    """Gives the addresses to look at."""
    Image.linear_gradient("L").resize((240, 120)).save(picture := BytesIO(), "png")
    image = {"type": "image", "source": {"type": "base64", "data": base64.b64encode(picture.getvalue()).decode()}}
    rule, caps = deedlog.Approval(approvers=2, editable=["cents"]), [deedlog.Cap(50_000, of="cents", per="user")]
    options = {"money": deedlog.Money("cents", "USD"), "caps": caps}
    refund, checked = billing.refund(**options), billing.refund(approval=rule, **options)
    chat, run = mem.conversation("chat-1842", user="ann"), mem.run("cancel-1842", conversation="chat-1842")
    first = chat.append(said("My parcel came broken. Please refund order 1842.")).seq
    chat.extend([{"role": "user", "content": [{"type": "text", "text": "Here is a photo."}, image]}, CALL, FAILED])
    chat.summarize("Ann wants a refund for a broken parcel.", last=first)
    run.call(refund, order=1840, cents=1250)
    billing.pay("order-1840-refund", 1840, 1250)
    mem.deny(ask(run, checked, 9900, 1841), by="lee", reason="More than she paid")
    mem.approve(approval := ask(run, checked, 6400, 1841), by="lee", reason="Less postage", arguments={"cents": 5900})
    time_out(run, refund, billing, "before")
    ask(mem.run("cancel-77", user="bob"), checked, 120_000 // 4, 77)
    context, erased = chat.context(400).seq, chat.append(said("My card is under the mat.")).seq
    chat.append(said("Is there any news of my refund?"))
    chat.fork("chat-1842-b").append(said("Or send a new one."))
    reply = chat.stream("r", abandon_after=timedelta(minutes=1))
    reply.write("I am still waiting for the ba"), reply.flush()
    mem.remember("Prefers mail to calls", user="ann", topic="contact")
    mem.forget(seq=erased)
    mem.pause(tool="send_mail", by="lee", reason="The template is wrong")
    clock.advance(minutes=5)
    chat_page = "/conversations/chat-1842"
    return {
        "overview": "/", "inbox": "/inbox", "approval": f"/inbox/approvals/{approval}?done=1",
        "effect": f"/inbox/effects/{KEY}", "limits": "/inbox/limits", "findings": "/findings", "effects": "/effects",
        "customer": "/users/ann", "run": "/runs/cancel-1842", "reading": f"{chat_page}/messages",
        "contexts": f"{chat_page}/contexts", "context": f"{chat_page}/contexts/{context}",
        "forks": f"{chat_page}/tree?beside=chat-1842-b", "search": "/search?q=1842", "log": "/events?type=approval",
        "event": f"/events/{first}", "store": "/store", "error": "/nowhere", "signin": "/signin",
    }  # fmt: skip


def test_no_page_has_a_fault_that_axe_finds_or_a_broken_word(serve, store, mem, billing, clock, tmp_path, visit):  # noqa: F811
    addresses = furnish(mem, billing, clock)
    served = serve(store, clock=clock, providers=[billing.provider()], backups=tmp_path / "none")
    served.client(served.admin).reconcile()
    page, faults = visit(served.url, served.admin), {}
    for name, address in addresses.items():
        page.goto(address)
        page.evaluate(AXE_SCRIPT)
        for look, (width, scheme) in (LOOKS | FOR_PICTURES if "DEEDLOG_TEST_SHOTS" in os.environ else LOOKS).items():
            page.set_viewport_size({"width": width, "height": 700})
            page.emulate_media(color_scheme=scheme)
            shoot(page, f"{name}-{look}")
            if look in LOOKS and (found := page.evaluate(CHECK)):
                faults[name, look] = found
    assert faults == {}
    page.evaluate("document.querySelector('label').replaceWith(document.querySelector('label input'))")
    assert any(each.startswith("label:") for each in page.evaluate(CHECK))  # So the checker can fail.
