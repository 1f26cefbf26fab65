"""Notifications: telling people that an approval waits, that an outcome is unknown, or that there is a new finding."""

from deedlog.notifications.destinations import Apprise, Webhook
from deedlog.notifications.notifier import Notifier

__all__ = ["Apprise", "Notifier", "Webhook"]
