"""A chat format that is derived from a template writes what the template does."""

import json

import pytest

import ingot
from helpers import PROJECT
from ingot._language_export import chat_format
from small_language_models import small_tokenizer

REPLY = "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
TEMPLATES = {
    "default system message": "{% if messages[0].role != 'system' %}"
    "<|start|>system\nBe good.<|end|>{% endif %}"
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content | trim }}<|end|>{% endfor %}" + REPLY,
    "system within the first message": "{% set rest = messages[1:] "
    "if messages[0].role == 'system' else messages %}"
    "{% for m in rest %}[{{ m.role }}]{% if loop.first and rest != messages %}"
    "{{ messages[0].content }}: {% endif %}"
    "{{ m.content | trim }}<|end|>{% endfor %}[assistant]",
    "reasoning is dropped": "{% for m in messages %}<|start|>{{ m.role }}\n"
    "{{ m.content.split('</think>')[-1].lstrip('\n') if m.role == 'assistant' else m.content }}"
    "<|end|>{% endfor %}<|start|>assistant\n<think>\n",
    "no system message": "{% for m in messages %}{% if m.role == 'system' %}"
    "{{ raise_exception('no') }}{% endif %}"
    "{{ '[I] ' + m.content + ' [/I]' if m.role == 'user' else m.content + '<|end|>' }}{% endfor %}",
}


def with_format(derived, path):
    """The frozen model, with another chat format written over its own."""
    content = (PROJECT / "tests/data/language/v1.pte").read_bytes()
    start = content.index(b'{"version":1,')
    old = json.JSONDecoder().raw_decode(content[start : start + 1000].decode(errors="replace"))[1]
    fields = {name: value for name, value in vars(derived).items() if value not in (None, False)}
    new = json.dumps({"version": 1, "chat": fields}, separators=(",", ":")).encode()
    assert len(new) <= old
    path.write_bytes(content[:start] + new.ljust(old) + content[start + old :])
    return ingot.LanguageModel(path, "cpu")


@pytest.mark.parametrize("kind", TEMPLATES)
@pytest.mark.parametrize("system", [None, " Be\u3000brief. "])
def test_the_engine_gives_the_templates_ids(kind, system, path):
    tokenizer = small_tokenizer(TEMPLATES[kind])
    language_model = with_format(chat_format.derive(tokenizer), path)
    if system and kind == "no system message":
        with pytest.raises(ingot.UnsupportedError, match="no fixed place for a system message"):
            language_model.chat(system)
        return
    chat, conversation = (
        language_model.chat(system),
        [{"role": "system", "content": system}] if system else [],
    )
    for message in ("\n the Work ", "你好\u00a0", "ok"):
        conversation.append({"role": "user", "content": message})
        reply = chat.send(message, max_tokens=5)
        assert (
            reply.prompt_ids
            == tokenizer.apply_chat_template(conversation, add_generation_prompt=True).input_ids
        )
        conversation.append({"role": "assistant", "content": "".join(reply)})


def test_earlier_reasoning_is_dropped_only_where_the_template_does():
    dropping = {
        kind for kind, text in TEMPLATES.items() if chat_format.derive(small_tokenizer(text)).end_of_reasoning
    }
    assert dropping == {"reasoning is dropped"}


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{% for m in messages %}{{ loop.index }}. {{ m.content }}{% endfor %}", "more than put fixed text"),
        ("{{ messages[-1].content }}", "does not show each message once"),
        ("{{ raise_exception('needs tools') }}", "fails: needs tools"),
    ],
)
def test_a_template_that_computes_gives_no_format(template, reason):
    with pytest.raises(chat_format.NoFormatError, match=reason):
        chat_format.derive(small_tokenizer(template))
