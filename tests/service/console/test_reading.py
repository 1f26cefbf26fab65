import re

import pytest

from deedlog.service.console.message_parts import MessageReader
from tests.support.world import said

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "find_order", "input": {"n": 7}}]}
FAILED = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "No", "is_error": True}]}


def numbers(page):
    return [int(each) for each in re.findall(r"line (\d+)\.", page.text)]


def test_a_forked_conversation_is_read_from_first_to_last_and_back(mem, look):
    mem.conversation("root").extend([said(f"line {number}.") for number in range(70)])
    mem.conversation("root").fork("c").extend([said(f"line {number}.") for number in range(70, 130)])
    mem.conversation("root").append(said("line 999."))
    page = look("/conversations/c/messages")
    forwards = numbers(page)
    while page.has_link("Later"):
        forwards += numbers(page := page.follow("Later"))
    backwards = numbers(page)
    while page.has_link("Earlier"):
        backwards = numbers(page := page.follow("Earlier")) + backwards
    assert forwards == backwards == list(range(130))


def test_no_message_is_cut_and_a_page_of_large_ones_ends_early(mem, look):
    mem.conversation("c").extend([said(f"{'word ' * 500_000} line {number}.") for number in range(3)])
    page = look("/conversations/c/messages")
    assert (numbers(page), numbers(page.follow("Later"))) == ([0, 1], [2])


def test_a_result_is_named_after_a_call_on_the_page_before(mem, look):
    mem.conversation("c").extend([*[said("hello")] * 49, CALL, FAILED])
    assert "Result of find_order failed" in look("/conversations/c/messages").follow("Later").text


def test_a_search_hit_opens_in_its_surroundings(mem, look):
    mem.conversation("c", user="ann").extend([said(f"line {n}. {'okapi' * (n == 120)}") for n in range(200)])
    page = look("/search?q=okapi")
    address = next(each["href"] for each in page.links if each["words"] == "c")
    assert {119, 120, 121} <= set(numbers(found := look(address)))
    assert f'id="{address.partition("#")[2]}" class="card message user found"' in found.html


@pytest.mark.parametrize(
    "result",
    [
        FAILED,
        {"role": "toolResult", "toolCallId": "t1", "content": [{"type": "text", "text": "No"}], "isError": True},
        {"type": "tool", "data": {"content": "No", "tool_call_id": "t1", "status": "error"}},
        {
            "role": "user",
            "content": [{"toolResult": {"toolUseId": "t1", "content": [{"text": "No"}], "status": "error"}}],
        },
        {"role": "user", "parts": [{"functionResponse": {"name": "find_order", "response": {"error": "No"}}}]},
        {"kind": "request", "parts": [{"part_kind": "retry-prompt", "tool_name": "find_order", "content": "No"}]},
    ],
)
def test_a_failure_is_marked_in_any_shape(result):
    (reader := MessageReader()).read(CALL)
    assert [(e.title, e.has_failed, "No" in e.text) for e in reader.read(result).pieces] == [("find_order", True, True)]


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "content": [IMAGE]},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}]},
        {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": PIXEL}}]},
        {"role": "user", "content": "Look", "images": [PIXEL]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": [IMAGE]}]},
        {"role": "tool", "tool_call_id": "t1", "content": [{"type": "text", "text": "Here"}, IMAGE]},
    ],
)
def test_an_image_is_shown_once_in_any_shape(message):
    assert [each for piece in MessageReader().read(message).pieces for each in piece.images] == [
        f"data:image/png;base64,{PIXEL}"
    ]


def test_a_linked_image_is_not_fetched_and_what_is_not_understood_is_shown_as_it_is():
    linked = {"type": "image_url", "image_url": {"url": "https://tracker.test/a.png"}}
    image, other = MessageReader().read({"role": "user", "content": [linked, {"type": "hologram", "depth": 3}]}).pieces
    assert (image.images, image.files, '"depth": 3' in other.text) == ([], ["image, by a link or an id"], True)
