"""The provider table: what each provider's settings mean, under each name that they have.

A setting that is not listed still separates generated answers, so the table only has to name what
bears on curated ones, and what is safe to leave out of a scope.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from krites_core.types import Tool


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These change how a reply travels, and not what it says.
TRANSPORT = _names("""
    async_http_client callback_manager default_request_timeout disable_streaming http_async_client
    http_client max_retries rate_limiter request_timeout reuse_client stream stream_chunk_timeout
    stream_usage streaming timeout use_async verbose
""")
# These say who pays for a model's reply.
SECRET = re.compile(
    r"(^|_)(api_?key|(access|secret)_key(_id)?|(api|auth|access|ad|session)_token|password)$"
)

# In the order in which they are joined.
_SYSTEM_PROMPT = ("system", "instructions", "system_instruction", "system_prompt", "preamble")
_TOOLS = _names("""
    built_in_tool built_in_tools connectors functions mcp_servers search_parameters
    system_prompt_with_tools tools web_search_options
""")
_ALWAYS_RUN = _names("mcp_servers search_parameters web_search_options")
_TOOL_CHOICE = _names("function_call function_calling_config toolChoice tool_choice tool_required")
_SCHEMA = _names("""
    format grammar grammar_path guided_choice guided_grammar guided_json guided_regex json_mode
    json_schema outputConfig output_cls output_format response_format response_json_schema
    response_mime_type response_schema structured_outputs textFormat text_format
    modalities response_modalities
""")
_CHOICES = _names("candidate_count n num_generations")
# These name a prompt that the provider holds, which Krites cannot show to the judge.
_HIDDEN_PROMPT = _names("cached_content prompt promptVariables raw_blocks")
# The provider holds earlier turns, up to a fixed point.
_PAST = _names("previous_interaction_id previous_response_id")
# The provider or the model holds earlier turns, and each call adds to them.
_GROWING_PAST = _names("conversation conversation_id track_previous_responses")
# The provider holds more than the messages show, once they have a reply in them.
_RESUMES = _names("reuse_last_container use_previous_interaction_id use_previous_response_id")
# The provider keeps the call in a thread, which only its own reply can continue.
_THREAD = "thread"

_MEANINGFUL = _TOOLS.union(
    _SYSTEM_PROMPT, _SCHEMA, _CHOICES, _HIDDEN_PROMPT, _PAST, _GROWING_PAST, _RESUMES
).union(_TOOL_CHOICE, [_THREAD])
# The keys inside these are the app's own words.
_FREE_FORM = _names("default_headers extra_headers labels metadata profile request_metadata")
_PROSE = ("text", "text/plain", {"type": "text"}, ["text"], ["TEXT"])
# Asking for the default search takes no options.
_ON_WHEN_EMPTY = "web_search_options"
# A tool that the app runs has its arguments under one of these.
_ARGUMENTS = _names("inputSchema input_schema parameters parameters_json_schema")
# What a reply holds once the provider has run a tool: types of block, and keys.
_PROVIDERS_BLOCK = re.compile(
    r"server_tool_\w+|\w+_tool_result|mcp_\w+|url_citation"
    r"|(code_interpreter|file_search|image_generation|shell|web_search)_call"
)
_PROVIDERS_KEYS = _names("""
    code_execution_result container container_id executable_code executed_tools grounding_chunks
    search_results url_context_metadata web_fetch_requests web_search_queries web_search_requests
""")
# In a reply, these hold the app's own words.
_ECHOED = _FREE_FORM | _names("args arguments input parsed tools")


class Settings(NamedTuple):
    """What a model's settings ask of a call.

    tools: those that the model may call, and `forced` says that it has to.
    hosted: the provider runs one of them itself, so nobody can tell in time whether it has.
    acts: the provider searches or runs the app's tools, and the reply may not show it.
    choices: several replies are wanted, and one curated answer cannot stand for them.
    unknown: some settings could not be read, or point to a prompt that Krites cannot see.
    unseen: a wrapped run may have a prompt beside `system_prompt`.
    history: the provider holds earlier turns.
    stateful: it keeps this call too, so no generated answer can be reused.
    resumes: it is stateful from the first reply in the messages on.
    """

    system_prompt: str = ""
    tools: tuple[Tool, ...] = ()
    forced: bool = False
    hosted: bool = False
    unseen: bool = False
    schema: bool = False
    choices: bool = False
    unknown: bool = False
    history: bool = False
    stateful: bool = False
    resumes: bool = False
    acts: bool = False

    @property
    def may_race(self) -> bool:
        """Whether the provider is left as it was if the model's reply is thrown away."""
        return not (self.hosted or self.stateful)

    @staticmethod
    def of_a_run(models: "Sequence[Settings]", *, schema: bool) -> "Settings":
        """The settings of a whole run. Its models' schemas stay inside it."""
        held = ("history", "stateful", "resumes", "acts", "hosted")
        found: dict[str, Any] = {name: any(getattr(m, name) for m in models) for name in held}
        prompts = dict.fromkeys(model.system_prompt for model in models if model.system_prompt)
        tools = dict.fromkeys(tool for model in models for tool in model.tools)
        return Settings("\n\n".join(prompts), tuple(tools), schema=schema, **found)


def shaping(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that can shape a reply."""
    return {key: value for key, value in settings.items() if key not in TRANSPORT}


def read_settings(*described: object) -> Settings:
    """Look through plain values, such as `describe` gives, for the table's names at any depth."""
    found = list(_in_use(described))
    names = {name for name, _ in found}
    prompts = (str(value) for each in _SYSTEM_PROMPT for name, value in found if name == each)
    tools = dict(pair for name, value in found if name in _TOOLS for pair in _tools(name, value))
    threads = [value for name, value in found if name == _THREAD and isinstance(value, Mapping)]
    return Settings(
        "\n".join(dict.fromkeys(prompts)),
        tuple(tools),
        forced=any(name in _TOOL_CHOICE and _forces(value) for name, value in found),
        hosted=any(tools.values()),
        schema=bool(names & _SCHEMA),
        choices=any(name in _CHOICES and value != 1 for name, value in found),
        unknown=bool(names & _HIDDEN_PROMPT),
        history=bool(names & (_PAST | _GROWING_PAST))
        or any(thread.get("type") != "create" for thread in threads),
        stateful=bool(names & _GROWING_PAST or threads),
        resumes=bool(names & _RESUMES),
        acts=any(name in _ALWAYS_RUN or _has_mcp(value) for name, value in found),
    )


def used_provider(*parts: object) -> bool:
    """Whether a reply used the provider's own tools, or names a container. It is then not stored.

    The parts are plain data or an SDK's pydantic objects.
    """
    for part in parts:
        if isinstance(part, list | tuple) and used_provider(*part):
            return True
        if isinstance(part, Mapping) or hasattr(type(part), "model_fields"):
            fields: Any = part
            held = {key: item for key, item in dict(fields).items() if item and key not in _ECHOED}
            if held.keys() & _PROVIDERS_KEYS or _PROVIDERS_BLOCK.fullmatch(str(held.get("type"))):
                return True
            if used_provider(*held.values()):
                return True
    return False


def _tools(setting: str, value: object) -> list[tuple[Tool, bool]]:
    """Each tool in a setting, in any provider's form, with whether the provider runs it."""
    if isinstance(value, list | tuple):
        if all(isinstance(item, str) for item in value):
            return [(Tool(name), setting != "tools") for name in value]
        listed = [item for item in value if isinstance(item, Mapping | list | tuple)]
        return [pair for item in listed or [{}] for pair in _tools(setting, item)]
    spec = {k: v for k, v in value.items() if v is not None} if isinstance(value, Mapping) else {}
    if isinstance(name := spec.get("name"), str):
        own = spec.keys() & _ARGUMENTS or ("type" not in spec and setting in ("functions", "tools"))
        return [(Tool(name, str(spec.get("description") or "")), not own)]
    if held := spec.keys() & {"function", "function_declarations", "toolSpec"}:
        return _tools("tools", spec[held.pop()])
    if "cachePoint" in spec:  # Bedrock lists it among the tools.
        return []
    # Each of Gemini's own tools is a key.
    keyed = next(iter(spec), setting) if setting == "tools" else setting
    return [(Tool(str(spec.get("type", keyed))), True)]


def _forces(choice: object) -> bool:
    if isinstance(choice, Mapping):
        choice = choice.get("mode") or choice.get("type") or next(iter(choice))
    elif isinstance(choice, list):  # An SDK's object, as `describe` gives it.
        return _forces(choice[-1])
    return str(getattr(choice, "name", choice)).lower() not in ("auto", "none", "validated")


def _has_mcp(tools: object) -> bool:
    listed = tools if isinstance(tools, list | tuple) else ()
    return any(isinstance(tool, Mapping) and tool.get("type") == "mcp" for tool in listed)


def _in_use(value: object) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _in_use(item)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            name = str(key).lstrip("_")
            if name in _MEANINGFUL:
                if (item and item not in _PROSE) or (name == _ON_WHEN_EMPTY and item == {}):
                    yield name, item
            elif name not in _FREE_FORM and isinstance(item, dict | list | tuple):
                yield from _in_use(item)
