"""The log on Kafka: publishing it, folding views from it, and reading it back for a restore."""

from deedlog.events.errors import TopicError, TopicUnavailable
from deedlog.relay.consumer import consume
from deedlog.relay.publisher import publish, retire
from deedlog.relay.topic import Topic

__all__ = ["Topic", "TopicError", "TopicUnavailable", "consume", "publish", "retire"]
