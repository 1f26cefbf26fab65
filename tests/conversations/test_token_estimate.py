import base64
import random
import wave
from io import BytesIO

import pytest
from PIL import Image
from pypdf import PdfWriter

from deedlog.conversations.token_estimate import estimate_tokens
from tests.support.world import said


def encoded(write):
    write(file := BytesIO())
    return base64.b64encode(file.getvalue()).decode()


def picture(width, height, format="PNG"):
    return encoded(lambda file: Image.new("L", (width, height)).save(file, format))


def write_sound(file):
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000 * 30))


def write_pdf(file):
    pdf = PdfWriter()
    for _ in range(3):
        pdf.add_blank_page(600, 800)
    pdf.write(file)


SQUARE, LARGE, SOUND, PDF = picture(1000, 1000), picture(4000, 3000), encoded(write_sound), encoded(write_pdf)
NOISE = base64.b64encode(random.Random(1).randbytes(200_000)).decode()


def claude(kind, data, media_type):
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}


def openai(data, **more):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}", **more}}


BLOCKS = {
    **{
        f"Anthropic {each}": (claude("image", picture(1000, 1000, each), "image/x"), 36 * 36)
        for each in ("JPEG", "GIF", "WEBP")
    },
    "Anthropic small": (claude("image", picture(200, 200), "image/png"), 64),
    "Anthropic large": (claude("image", LARGE, "image/png"), 4784),
    "Anthropic PDF": (claude("document", PDF, "application/pdf"), 9000),
    "Anthropic link": ({"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}, 1600),
    "Anthropic text": ({"type": "document", "source": {"type": "text", "data": "word" * 900}}, 900),
    "in a result": ({"type": "tool_result", "content": [claude("image", SQUARE, "image/png")]}, 1296),
    "in arguments": ({"type": "tool_use", "input": claude("image", NOISE, "image/png")}, len(NOISE) // 4),
    "OpenAI": (openai(SQUARE), 1229),
    "OpenAI large": (openai(LARGE), 3000),
    "OpenAI low": (openai(LARGE, detail="low"), 231),
    "OpenAI original": (openai(LARGE, detail="original"), 12_000),
    "OpenAI unreadable": (openai(NOISE), 1600),
    "OpenAI not base64": (openai("\u00e9" * 10), 1600),
    "OpenAI audio": ({"type": "input_audio", "input_audio": {"data": SOUND, "format": "wav"}}, 300),
    "OpenAI file": ({"type": "file", "file": {"file_data": f"data:application/pdf;base64,{PDF}"}}, 9000),
    "Responses image": ({"type": "input_image", "image_url": f"data:image/png;base64,{SQUARE}"}, 1229),
    "Responses file id": ({"type": "input_file", "file_id": "file-1"}, 3000),
    "Responses damaged PDF": ({"type": "input_file", "file_data": NOISE}, 3 * 3000),
    "Gemini image": ({"inlineData": {"mimeType": "image/png", "data": LARGE}}, 1120),
    "Gemini audio": ({"inline_data": {"mime_type": "audio/wav", "data": SOUND}}, 960),
    "Gemini PDF": ({"inline_data": {"mime_type": "application/pdf", "data": PDF}}, 1680),
    "Gemini video link": ({"fileData": {"mimeType": "video/mp4", "fileUri": "gs://a/b"}}, 6120),
    "Gemini text": ({"inlineData": {"mimeType": "text/csv", "data": NOISE}}, 50_000),
    "Converse": ({"image": {"format": "png", "source": {"bytes": SQUARE}}}, 1296),
    "LangChain": ({"type": "image", "base64": SQUARE, "mime_type": "image/png"}, 1296),
    "pi": ({"type": "image", "data": SQUARE, "mimeType": "image/png"}, 1296),
    "Pydantic AI": ({"kind": "binary", "media_type": "audio/wav", "data": SOUND.translate({43: "-", 47: "_"})}, 960),
}


@pytest.mark.parametrize(("block", "tokens"), BLOCKS.values(), ids=BLOCKS)
def test_media_costs_what_its_api_counts(block, tokens, capfd):
    assert 0 <= estimate_tokens(said([block])) - tokens < 50  # The JSON around it.
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("message", "tokens"),
    [
        ({"type": "image_generation_call", "result": SQUARE}, 1229),
        ({"type": "computer_call_output", "output": {"type": "computer_screenshot", "file_id": "file-1"}}, 1600),
        (said("Look.") | {"images": [SQUARE, SQUARE]}, 2592),
        ({"type": "tool", "content": "found", "artifact": NOISE}, 0),
        (said(NOISE), len(NOISE) // 4),
    ],
)
def test_what_lies_outside_the_blocks(message, tokens):
    assert 0 <= estimate_tokens(message) - tokens < 50


def test_a_photo_leaves_room_for_the_conversation(mem):
    chat = mem.conversation("c")
    chat.extend([said("Be brief.", "system"), said("My order is 1842."), said([openai(NOISE)])])
    assert chat.context(2000).seqs == [1, 2, 3]
