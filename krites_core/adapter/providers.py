"""The provider table: what each provider's settings mean, under each name that they have.

A setting that is not listed still separates generated answers, so the table only has to name what
bears on curated ones, and what is safe to leave out of a scope.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple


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
    system_prompt_with_tools toolConfig tools web_search_options
""")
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

_MEANINGFUL = _TOOLS.union(
    _SYSTEM_PROMPT, _SCHEMA, _CHOICES, _HIDDEN_PROMPT, _PAST, _GROWING_PAST, _RESUMES
)
# The keys inside these are the app's own words.
_FREE_FORM = _names("default_headers extra_headers labels metadata profile request_metadata")
_PROSE = ("text", "text/plain", {"type": "text"}, ["text"], ["TEXT"])
# Asking for the default search takes no options.
_ON_WHEN_EMPTY = "web_search_options"


class Settings(NamedTuple):
    """What a model's settings ask of a call.

    acts: the provider runs the app's tools within one reply, and a generated hit would skip them.
    choices: several replies are wanted, and one curated answer cannot stand for them.
    unknown: some settings could not be read, or point to a prompt that Krites cannot see.
    history: the provider holds earlier turns.
    stateful: it adds to them with each call, so no generated answer can be reused.
    resumes: it is stateful from the first reply in the messages on.
    """

    system_prompt: str = ""
    tools: bool = False
    schema: bool = False
    choices: bool = False
    unknown: bool = False
    history: bool = False
    stateful: bool = False
    resumes: bool = False
    acts: bool = False

    @staticmethod
    def of_a_run(models: "Sequence[Settings]", *, schema: bool) -> "Settings":
        """The settings of a whole run. Its models' prompts, tools and schemas stay inside it."""
        held = ("history", "stateful", "resumes", "acts")
        found: dict[str, Any] = {name: any(getattr(m, name) for m in models) for name in held}
        return Settings(schema=schema, **found)


def shaping(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that can shape a reply."""
    return {key: value for key, value in settings.items() if key not in TRANSPORT}


def read_settings(*described: object) -> Settings:
    """Look through plain values, such as `describe` gives, for the table's names at any depth."""
    found = list(_in_use(described))
    names = {name for name, _ in found}
    prompts = (str(value) for each in _SYSTEM_PROMPT for name, value in found if name == each)
    return Settings(
        "\n".join(dict.fromkeys(prompts)),
        tools=bool(names & _TOOLS),
        schema=bool(names & _SCHEMA),
        choices=any(name in _CHOICES and value != 1 for name, value in found),
        unknown=bool(names & _HIDDEN_PROMPT),
        history=bool(names & (_PAST | _GROWING_PAST)),
        stateful=bool(names & _GROWING_PAST),
        resumes=bool(names & _RESUMES),
        acts=any(name == "mcp_servers" or _has_mcp(value) for name, value in found),
    )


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
