"""The console without a browser: pages that can be read, followed and sent."""

import re
from html import unescape
from html.parser import HTMLParser

import pytest

import deedlog


class Page(HTMLParser):
    """A page as someone without scripts has it: its text, its links by their words, and its forms."""

    def __init__(self, http, answer):
        super().__init__()
        self.http, self.status, self.html, self.address = http, answer.status_code, answer.text, str(answer.url)
        self.links, self.buttons, self._form, self._open = [], [], None, None
        self.feed(answer.text)
        main = re.sub(r"</?(a|b|bdi|code|span|strong|time)\b[^>]*>", "", answer.text.partition('<main id="main">')[2])
        self.text = " ".join(unescape(re.sub("<[^>]*>", " ", main)).split())
        self.alarms = " ".join(map(unescape, re.findall(r'class="notice bad"[^>]*>(.*?)</p>', answer.text, re.S)))

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self._form = given | {"fields": {}}
        elif tag == "input" and "name" in given:
            self._form["fields"][given["name"]] = given.get("value", "")
        elif tag in ("a", "button"):
            self._open = given | {"words": "", "form": self._form}
            (self.links if tag == "a" else self.buttons).append(self._open)

    def handle_endtag(self, tag):
        self._open = None if tag in ("a", "button") else self._open

    def handle_data(self, data):
        if self._open:
            self._open["words"] += data

    def has_link(self, words):
        return any(words in each["words"] for each in self.links)

    def follow(self, words):
        return visit(self.http, next(each["href"] for each in self.links if words in each["words"]))

    def press(self, words, nth=0, **typed):
        button = [each for each in self.buttons if each["words"].startswith(words)][nth]
        sent = button["form"]["fields"] | typed | ({button["name"]: button["value"]} if "name" in button else {})
        address = button.get("formaction") or button["form"]["action"]
        return Page(self.http, self.http.post(address, data=sent, follow_redirects=True))


def visit(http, address):
    return Page(http, http.get(address, follow_redirects=True))


@pytest.fixture
def as_role(served):
    """Signs in, and gives a function that opens an address."""

    def sign_in(role, **token):
        http = served.browser(served.token(role, **token))
        return lambda address: visit(http, address)

    return sign_in


@pytest.fixture
def look(as_role):
    return as_role("admin", name="kim")


@pytest.fixture
def refund(billing):
    return billing.refund(approval=True, money=deedlog.Money("cents", "USD"))
