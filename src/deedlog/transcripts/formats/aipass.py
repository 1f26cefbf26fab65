"""The reader of AIPass mail.

A mail moves from the inbox to its own file, so mails are grouped by sender, not by file.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from deedlog.events.errors import InvalidInput
from deedlog.events.message_input import NewMessage
from deedlog.transcripts.json_records import JsonRecord
from deedlog.transcripts.transcript import Diagnostic, KeyedTranscript, Position, checked, digest, name_in, time_of


def recognises(value: dict[str, Any]) -> bool:
    mails = value.get("messages")
    if isinstance(mails, list):
        return any(map(_is_mail, mails)) or (not mails and "mailbox" in value)
    return _is_mail(value)


def read(records: Iterable[JsonRecord]) -> Iterator[KeyedTranscript | Diagnostic]:
    for record in records:
        position, fields = Position(record.line, record.item), record.value
        if record.problem:
            yield Diagnostic(position, record.problem)
            continue
        is_mailbox = isinstance(fields, dict) and isinstance(fields.get("messages"), list)
        by_sender: dict[str, dict[str, NewMessage]] = {}
        # A mailbox has the newest first.
        for index, mail in reversed(list(enumerate(fields["messages"] if is_mailbox else [fields]))):
            try:
                key, item = _keyed(mail)
            except InvalidInput as error:
                yield Diagnostic(position, f"messages[{index}]: {error}" if is_mailbox else str(error))
                continue
            if item.time is None and (stamp := mail.get("timestamp")):
                problem = f"the time {stamp!r:.60} is not in the form 2026-02-01 10:00:00, so its mail is dated today"
                yield Diagnostic(position, problem, "warning")
            mails = by_sender.setdefault(mail["from"], {})
            while key in mails and not name_in(mail, "id"):
                key = f"mail-{digest(key)}"
            mails[key] = item
        for sender, mails in by_sender.items():
            yield KeyedTranscript(position=position, id=f"aipass/{sender}", messages=mails)


def _is_mail(value: object) -> bool:
    if not isinstance(value, dict) or "role" in value or not ("subject" in value or "status" in value):
        return False
    return isinstance(value.get("from"), str) and isinstance(value.get("message"), str)


def _keyed(mail: Any) -> tuple[str, NewMessage]:
    if not _is_mail(mail):
        raise InvalidInput("is not a mail: an object with from and message")
    content = "\n\n".join(filter(None, (name_in(mail, "subject"), mail["message"])))
    rest = {name: value for name, value in mail.items() if name != "message"}
    item = NewMessage(
        {"role": "user", "name": mail["from"], "content": content}, time_of(mail.get("timestamp"), is_local=True), rest
    )
    checked(item)
    # Not its status, which changes; and not its text alone, since two mails can say the same.
    return f"mail-{digest([mail.get('id'), mail.get('timestamp'), content])}", item
