"""The kinds of item and block in the model APIs, which say what must be sent together with what.

An item is a whole entry in the list that OpenAI's Responses API takes. A block is one piece of a message's content. A
test compares these tables with the `openai` and `anthropic` packages, and fails for a type that they lack.
"""

from typing import Literal

# call:        the program answers it, and the API wants that result before anything else is said.
# server_call: the API answers it, in the same message or later in the same turn.
# program:     a server call that makes calls of its own, and is resumed with their results.
# reasoning:   valid only before the output that it led to.
# output:      from the model, and complete in itself.
# trigger:     valid only as the very last item.
# plain:       needs nothing else.
Kind = Literal["call", "server_call", "program", "result", "server_result", "reasoning", "output", "trigger", "plain"]

CALLS = ("call", "server_call", "program")
RESULTS = ("result", "server_result")


def _table(**types: str) -> dict[str, Kind]:
    return {name: kind for kind, names in types.items() for name in names.split()}  # type: ignore[misc]


ITEMS = _table(
    call="""apply_patch_call clock_call computer_call custom_tool_call function_call local_shell_call
        mcp_approval_request multi_agent_call shell_call tool_search_call video_metadata_call video_read_call""",
    result="""apply_patch_call_output clock_call_output computer_call_output custom_tool_call_output
        function_call_output local_shell_call_output mcp_approval_response multi_agent_call_output shell_call_output
        tool_search_output video_metadata_call_output video_read_call_output""",
    program="program",
    server_result="program_output",
    reasoning="reasoning",
    output="code_interpreter_call file_search_call image_generation_call mcp_call web_search_call",
    trigger="compaction_trigger",
    plain="""additional_tools agent_message compaction configuration_update current_time_reminder item_reference
        mcp_list_tools message reasoning_deadline""",
)

# Anthropic's and OpenAI's, and then those of pi, LangChain and Pydantic AI.
BLOCKS = _table(
    call="tool_use",
    result="tool_result",
    server_call="mcp_tool_use server_tool_use",
    server_result="""advisor_tool_result bash_code_execution_tool_result code_execution_tool_result mcp_tool_result
        text_editor_code_execution_tool_result tool_search_tool_result web_fetch_tool_result web_search_tool_result""",
    reasoning="redacted_thinking thinking",
    plain="""compaction container_upload document fallback file image image_url input_audio input_file input_image
        input_text mcp_tool_listing output_text refusal search_result text tool_addition tool_removal""",
) | _table(
    call="toolCall tool_call tool-call",
    result="tool-result tool-return",
    server_call="server_tool_call builtin-tool-call",
    server_result="server_tool_result builtin-tool-return",
    reasoning="reasoning reasoning_content",
)

# The blocks of Gemini and of Bedrock's Converse have no type. Their one field names it.
FIELDS = _table(
    call="functionCall function_call toolUse",
    result="functionResponse function_response toolResult",
    server_call="toolCall tool_call executableCode executable_code",
    server_result="toolResponse tool_response codeExecutionResult code_execution_result",
    reasoning="reasoningContent",
)


def item_kind(name: str, has_call_id: bool) -> Kind:
    """The kind of a Responses item. A type that is newer than the table is judged by its name."""
    if name in ITEMS:
        return ITEMS[name]
    if name.endswith("_call"):
        return "call" if has_call_id else "output"
    return "result" if name.endswith("_output") and has_call_id else "plain"


def block_kind(name: str) -> Kind:
    return BLOCKS.get(name) or ("server_result" if name.endswith("_tool_result") else "plain")
