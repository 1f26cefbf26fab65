import json
from datetime import datetime

import msgspec


def brief(text: str, width: int = 100) -> str:
    short = " ".join(text[: width * 4].split())
    return short if len(short) <= width and len(text) <= width * 4 else f"{short[: width - 3]}..."


def compact(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value), ensure_ascii=False)


def moment(time: datetime | None) -> str:
    return "" if time is None else f"{time.replace(tzinfo=None).isoformat(timespec='seconds')}Z"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
