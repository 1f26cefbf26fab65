"""Races that are made to happen at a chosen moment."""

from deedlog.conversations.conversation_writer import ConversationWriter


def after_owner_checks(monkeypatch, count, action):
    """Do `action` just after a conversation's owner has been checked `count` times. Gives the checks so far."""
    check, checks = ConversationWriter.user, []

    def check_and_act(writer):
        checks.append(user := check(writer))
        if len(checks) == count:
            action()
        return user

    monkeypatch.setattr(ConversationWriter, "user", check_and_act)
    return checks
