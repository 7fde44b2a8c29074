"""One table of calls for both adapters: each row changes one setting of one provider's model."""

from dataclasses import dataclass, field

from tests.providers.clients import LANGCHAIN

PROVIDERS = tuple(LANGCHAIN)

SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "title": "River"}
FRENCH = "Translate the message into French."
JSON_OBJECT = {"type": "json_object"}
WEB_SEARCH = [{"type": "web_search"}]
CLAUDE_SEARCH = [{"type": "web_search_20250305", "name": "web_search"}]
CLAUDE_SCHEMA = {"format": {"type": "json_schema", "schema": SCHEMA}}
THINKING = {"type": "enabled", "budget_tokens": 1024}
SONNET = "anthropic.claude-3-sonnet-20240229-v1:0"


@dataclass(frozen=True)
class Change:
    """Arguments for the model's constructor, and options for the call."""

    settings: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)


def built(**settings):
    return Change(settings)


def called(**options):
    return Change({}, options)


def extra(**arguments):
    """LlamaIndex's way to pass what its class has no field for."""
    return built(additional_kwargs=arguments)


class GeminiConfig(dict):
    """Becomes a `GenerateContentConfig` when the model is built."""


def gemini(**config):
    return built(generation_config=GeminiConfig(config))


SAME = object()


@dataclass(frozen=True)
class Row:
    """`curated` says whether a curated answer still suits. None is a change a class cannot take."""

    provider: str
    name: str
    langchain: Change | None
    llamaindex: Change | None
    curated: bool

    def change(self, framework):
        return self.langchain if self.llamaindex is SAME else getattr(self, framework)


def _rows(provider, *, wording, task):
    """`wording` changes how the model answers, and `task` what it is asked for."""
    return [
        Row(provider, name, *changes, curated)
        for curated, group in ((True, wording), (False, task))
        for name, changes in group.items()
    ]


ROWS = [
    *_rows(
        "openai",
        wording={
            "model": (built(model="gpt-4o"), SAME),
            "temperature": (built(temperature=0.9), SAME),
            "temperature of a call": (called(temperature=0.9), SAME),
            "token limit": (built(max_tokens=500), SAME),
            "stop": (built(stop=["x"]), extra(stop=["x"])),
            "seed": (built(seed=7), extra(seed=7)),
            "unknown option": (built(extra_body={"min_p": 0.1}), extra(extra_body={"min_p": 0.1})),
        },
        task={
            "json": (called(response_format=JSON_OBJECT), SAME),
            "guided choice": (
                built(extra_body={"guided_choice": ["a", "b"]}),
                extra(extra_body={"guided_choice": ["a", "b"]}),
            ),
            "guided regex": (called(extra_body={"guided_regex": "a+"}), SAME),
            "web search": (called(web_search_options={"search_context_size": "low"}), SAME),
        },
    ),
    *_rows(
        "responses",
        wording={
            "model": (built(model="gpt-4o"), SAME),
            "temperature": (built(temperature=0.9), SAME),
            "token limit": (built(max_tokens=500), built(max_output_tokens=500)),
            "truncation": (built(truncation="auto"), SAME),
        },
        task={
            "instructions": (
                built(model_kwargs={"instructions": FRENCH}),
                built(instructions=FRENCH),
            ),
            "instructions of a call": (called(instructions=FRENCH), SAME),
            "stored prompt": (called(prompt={"id": "pmpt_1"}), SAME),
            "previous response": (
                called(previous_response_id="resp_1"),
                built(previous_response_id="resp_1"),
            ),
            "previous response of a call": (called(previous_response_id="resp_1"), SAME),
            "conversation": (called(conversation="conv_1"), SAME),
            "built-in tools": (called(tools=WEB_SEARCH), built(built_in_tools=WEB_SEARCH)),
            "json": (called(text={"format": JSON_OBJECT}), SAME),
        },
    ),
    *_rows(
        "anthropic",
        wording={
            "model": (built(model="claude-haiku-4-5"), SAME),
            "token limit": (built(max_tokens=500), SAME),
            "stop": (built(stop=["x"]), extra(stop_sequences=["x"])),
            "thinking": (built(thinking=THINKING), built(thinking_dict=THINKING)),
        },
        task={
            "system": (called(system=FRENCH), None),
            "server tools": (called(tools=CLAUDE_SEARCH), built(tools=CLAUDE_SEARCH)),
            "schema": (called(output_config=CLAUDE_SCHEMA), SAME),
        },
    ),
    *_rows(
        "ollama",
        wording={
            "model": (built(model="large"), SAME),
            "temperature": (built(temperature=0.9), SAME),
            "token limit": (built(num_predict=500), extra(num_predict=500)),
            "stop": (built(stop=["x"]), extra(stop=["x"])),
            "seed": (built(seed=7), extra(seed=7)),
            "thinking": (built(reasoning=True), built(thinking=True)),
        },
        task={
            "json": (built(format="json"), built(json_mode=True)),
            "schema": (called(format=SCHEMA), SAME),
        },
    ),
    *_rows(
        "gemini",
        wording={
            "model": (built(model="gemini-2.5-pro"), SAME),
            "temperature": (built(temperature=0.9), SAME),
            "token limit": (built(max_tokens=500), SAME),
            "top k": (built(top_k=3), gemini(top_k=3)),
            "stop": (called(stop=["x"]), called(generation_config={"stop_sequences": ["x"]})),
        },
        task={
            "system instruction": (None, gemini(system_instruction=FRENCH)),
            "json": (
                built(response_mime_type="application/json"),
                gemini(response_mime_type="application/json"),
            ),
            "enum": (None, gemini(response_mime_type="text/x.enum")),
            "cached content": (built(cached_content="cachedContents/1"), SAME),
            "built-in tools": (
                called(tools=[{"google_search": {}}]),
                built(built_in_tool={"google_search": {}}),
            ),
        },
    ),
    *_rows(
        "bedrock",
        wording={
            "model": (built(model=SONNET), SAME),
            "temperature": (built(temperature=0.9), SAME),
            "token limit": (built(max_tokens=500), SAME),
            "top k": (
                built(additional_model_request_fields={"top_k": 3}),
                extra(additionalModelRequestFields={"top_k": 3}),
            ),
        },
        task={"system": (built(system=[FRENCH]), built(system_prompt=FRENCH))},
    ),
]

# These change how a reply travels, and not what it says.
TRANSPORT = {
    "openai": {"api_key": "rotated", "timeout": 7, "max_retries": 1},
    "responses": {"api_key": "rotated", "timeout": 7, "max_retries": 1},
    "anthropic": {"api_key": "rotated", "timeout": 7, "max_retries": 1},
    "ollama": {},
    "gemini": {"api_key": "rotated", "max_retries": 1},
    "bedrock": {"aws_access_key_id": "rotated", "aws_secret_access_key": "rotated"},
}
