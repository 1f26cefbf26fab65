from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import add_messages

T = {"configurable": {"thread_id": "t"}}


def add_all(messages, writes):
    for write in writes:
        messages = add_messages(messages, write)
    return messages


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(add_all, snapshot_frequency=5)]


class TranscriptState(TypedDict):
    messages: Annotated[list, TranscriptChannel]


STATES = {"list": MessagesState, "delta": DeltaState, "transcript": TranscriptState}


def count(state):
    return {"messages": [AIMessage(f"heard {len(state['messages'])}")]}


def chat_graph(saver, state=MessagesState, reply=count):
    builder = StateGraph(state)
    builder.add_node("reply", reply, input_schema=state)
    return builder.add_edge(START, "reply").compile(checkpointer=saver)


def say(graph, text, config=T, **options):
    return graph.invoke({"messages": [{"role": "user", "content": text}]}, config, **options)


def texts(graph, config=T):
    return [message.content for message in graph.get_state(config).values.get("messages", [])]
