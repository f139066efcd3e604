"""The families that `serving.toolSyntax` can name. A template of one of them may still refine its whitespace."""

from truecast.constraints.markup import PYTHON_CALL, Keywords, Markup, Tags
from truecast.generation.family.syntax import CALL_ID, CallSyntax, Family, TurnSyntax
from truecast.spec.serving import ToolSyntaxName as Name

_BAR = "\N{FULLWIDTH VERTICAL LINE}"
_DSML = f"{_BAR}DSML{_BAR}"
_DSML_KEY = f'\n<{_DSML}parameter name="'


def _framed(
    trigger: str,
    call: str,
    *,
    section: tuple[str, str] = ("", ""),
    between: str = "",
    markup: Markup | None = None,
    **others: str,
) -> CallSyntax:
    """`call` is one call, with NAME and ARGUMENTS in their places. `section` is the text around all the calls."""
    before_name, rest = call.split("NAME")
    before_arguments, after = rest.split("ARGUMENTS")
    return CallSyntax(
        (trigger,),
        (section[0] + before_name,),
        (before_arguments,),
        (after + between + before_name,),
        (after + section[1],),
        markup,
        **others,
    )


def _deepseek(words: str) -> str:
    return f"<{_BAR}tool▁{words.replace(' ', '▁')}{_BAR}>"


_CALLS = _deepseek("calls begin"), _deepseek("calls end")
_BEGIN, _SEPARATOR, _END = _deepseek("call begin"), _deepseek("sep"), _deepseek("call end")

# gpt-oss names the tool either before the channel or after it, and may first write prose in a message of its own.
_NEXT_MESSAGE = "<|end|><|start|>assistant"
_RECIPIENTS = (" to=functions.", "<|channel|>commentary to=functions.", "<|channel|>analysis to=functions.")
_COMMENTARY = "<|channel|>commentary<|message|>"
_CONTENT_TYPES = (" json", " <|constrain|>json", " <|constrain|> json", "<|constrain|>json", "")

THINK_TAGS = TurnSyntax(is_native=True)
MISTRAL_THINKING = TurnSyntax("[THINK]", "[/THINK]", "", "", is_native=True)
COHERE_THINKING = TurnSyntax("<|START_THINKING|>", "<|END_THINKING|>", "", "", is_native=True)

_FAMILIES = (
    Family(
        Name.HERMES,
        _framed("<tool_call>", '<tool_call>\n{"name": "NAME", "arguments": ARGUMENTS}\n</tool_call>', between="\n"),
    ),
    Family(
        Name.LLAMA3,
        CallSyntax(
            triggers=('{"name": "', "<|python_tag|>"),
            openings=('{"name": "', '<|python_tag|>{"name": "'),
            before_arguments=('", "parameters": ',),
            separators=(),
            closings=("}",),
        ),
        end_tokens=("<|eom_id|>",),
    ),
    Family(Name.DEEPSEEK, _framed(_CALLS[0], f"{_BEGIN}NAME{_SEPARATOR}ARGUMENTS{_END}", section=_CALLS)),
    Family(
        Name.DEEPSEEK_R1,
        _framed(
            _CALLS[0], f"{_BEGIN}function{_SEPARATOR}NAME\n```json\nARGUMENTS\n```{_END}", section=_CALLS, between="\n"
        ),
    ),
    Family(
        Name.DEEPSEEK_V32,
        _framed(
            f"<{_DSML}",
            f'\n<{_DSML}invoke name="NAME">ARGUMENTS\n</{_DSML}invoke>',
            section=(f"<{_DSML}function_calls>", f"\n</{_DSML}function_calls>"),
            markup=Tags(_DSML_KEY, _DSML_KEY, '" string="true">', '" string="false">', f"</{_DSML}parameter>"),
        ),
    ),
    Family(
        Name.QWEN_CODER,
        _framed(
            "<tool_call>",
            "<tool_call>\n<function=NAME>ARGUMENTS\n</function>\n</tool_call>",
            between="\n",
            markup=Tags("\n<parameter=", "\n<parameter=", ">\n", ">\n", "\n</parameter>"),
        ),
    ),
    Family(
        Name.GLM,
        _framed(
            "<tool_call>",
            "<tool_call>NAMEARGUMENTS</tool_call>",
            markup=Tags("<arg_key>", "<arg_key>", "</arg_key><arg_value>", "</arg_key><arg_value>", "</arg_value>"),
        ),
        end_tokens=("<|observation|>", "<|user|>"),
    ),
    Family(
        Name.MINIMAX,
        _framed(
            "<minimax:tool_call>",
            '\n<invoke name="NAME">ARGUMENTS\n</invoke>',
            section=("<minimax:tool_call>", "\n</minimax:tool_call>"),
            markup=Tags('\n<parameter name="', '\n<parameter name="', '">', '">', "</parameter>"),
        ),
    ),
    Family(Name.MISTRAL, _framed("[TOOL_CALLS]", "[TOOL_CALLS]NAME[ARGS]ARGUMENTS")),
    Family(
        Name.KIMI_K2,
        _framed(
            "<|tool_calls_section_begin|>",
            f"<|tool_call_begin|>functions.NAME:{CALL_ID}<|tool_call_argument_begin|>ARGUMENTS<|tool_call_end|>",
            section=("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
            id_format="functions.{name}:{index}",
        ),
        end_tokens=("<|im_end|>",),
    ),
    Family(
        Name.GEMMA4,
        _framed("<|tool_call>", "<|tool_call>call:NAME{ARGUMENTS<tool_call|>", markup=Keywords(":", "}", '<|"|>')),
        TurnSyntax("<|channel>thought\n", "<channel|>", "\n", "", is_native=True),
        end_tokens=("<turn|>", "<|tool_response>"),
    ),
    Family(
        Name.GPT_OSS,
        CallSyntax(
            triggers=("<|end|>", "<|channel|>", _RECIPIENTS[0]),
            openings=_RECIPIENTS,
            before_arguments=tuple(
                f"{channel}{kind}<|message|>" for channel in ("<|channel|>commentary", "") for kind in _CONTENT_TYPES
            ),
            separators=(),
            closings=("",),
        ),
        TurnSyntax(
            "<|channel|>analysis<|message|>",
            _NEXT_MESSAGE,
            "",
            "",
            is_native=True,
            answer_openings=(*(f"<|channel|>final{kind}<|message|>" for kind in reversed(_CONTENT_TYPES)), _COMMENTARY),
            answer_closing="<|end|>",
            preamble=_COMMENTARY,
        ),
        end_tokens=("<|return|>", "<|call|>"),
        takes_effort=True,
    ),
    Family(
        Name.LLAMA4,
        CallSyntax(
            triggers=("<|python_start|>",),
            openings=("<|python_start|>[",),
            before_arguments=("(",),
            separators=(", ", ",", ",\n"),
            closings=("]", "]<|python_end|>"),
            markup=PYTHON_CALL,
            bare_opening="[",
        ),
        end_tokens=("<|eot|>", "<|eom|>"),
    ),
    Family(Name.GENERIC, _framed("<call ", '<call name="NAME">ARGUMENTS</call>', between="\n")),
)

FAMILIES = {family.name: family for family in _FAMILIES}
