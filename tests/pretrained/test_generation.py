"""generate and chat. The greedy tokens are those of transformers."""

import json

import numpy as np
import pytest

from crosstrain import pretrained
from crosstrain._pretrained.generation import Sampler
from pretrained import tiny

GREEDY = dict(max_new_tokens=tiny.NEW_TOKENS, repetition_penalty=3.0, end_token=None)


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    folder = tiny.folder_of("GPT2LMHeadModel", tmp_path_factory.mktemp("models"))
    template = "{% for m in messages %}{{ m.content }} {{ sep_token }} {% endfor %}"
    template += "{% if add_generation_prompt %}f{% endif %}"
    settings = dict(chat_template=template, sep_token="[SEP]")
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return pretrained.load(folder)


@pytest.mark.parametrize("name", ["GPT2LMHeadModel", "LlamaForCausalLM", "Qwen2ForCausalLM"])
def test_prompts_of_unequal_length(name, tmp_path):
    rows = pretrained.load(tiny.folder_of(name, tmp_path)).generate(tiny.PROMPTS, **GREEDY)
    assert [row.tolist() for row in rows] == tiny.record(name)["generated"]


def test_on_each_backend(device, tmp_path, monkeypatch):
    monkeypatch.setattr("crosstrain._plan.workspace.default_device", lambda: device)
    model = pretrained.load(tiny.folder_of("Qwen2ForCausalLM", tmp_path))
    tokens = model.generate(tiny.PROMPTS[1], **GREEDY | dict(max_new_tokens=4))
    assert tokens.tolist() == tiny.record("Qwen2ForCausalLM")["generated"][1][:5]


def test_a_long_prompt_agrees_with_the_whole_model(gpt2):
    prompt = np.random.default_rng(0).integers(11, size=(1, 150))
    tokens = gpt2.generate(prompt, 20, end_token=None)
    np.testing.assert_array_equal(tokens[:, :150], prompt)
    np.testing.assert_array_equal(np.argmax(gpt2(tokens), -1)[:, 149:-1], tokens[:, 150:])


def test_one_plan_writes_the_cache_in_place(gpt2):
    gpt2.generate([8], 3)
    decoder = gpt2._decoder
    gpt2.generate([7], 20, temperature=2.0, top_k=3)
    assert gpt2._decoder is decoder
    schedule = decoder._advance.build(np.zeros((1, 1), np.int32))._plan.schedule
    assert schedule.arena_bytes < min(4 * x.size for x in decoder.cache._stores.values())


def test_ends_and_streams(gpt2):
    expected = tiny.record("GPT2LMHeadModel")["generated"][1]
    assert list(gpt2.generate([8], **GREEDY, stream=True)) == expected[1:]
    assert gpt2.generate([8], **GREEDY | dict(end_token=[9, "f"])).tolist() == expected[:4]
    first, second = (gpt2.generate([8], **GREEDY, stream=True) for _ in "ab")
    assert list(zip(first, second, strict=True)) == [(n, n) for n in expected[1:]]


def test_text_and_chat(gpt2):
    ids = gpt2.generate([3, 5, 6, 2], **GREEDY)
    assert gpt2.generate("a b", **GREEDY) == gpt2.tokenizer.decode(ids)
    assert "a b" + "".join(gpt2.generate("a b", **GREEDY, stream=True)) == gpt2.tokenizer.decode(
        ids
    )
    reply = gpt2.generate([5, 2, 10], **GREEDY)[3:]
    assert gpt2.chat("a", **GREEDY) == gpt2.tokenizer.decode(reply)


def test_a_seed_repeats(gpt2):
    draws = [
        gpt2.generate([8], temperature=3.0, seed=n, end_token=None).tolist() for n in (1, 1, 2)
    ]
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ((1.0, None, None), [0.1, 0.4, 0.2, 0.3]),
        ((0.5, None, None), [1, 16, 4, 9]),
        ((None, 3, None), [0, 4, 2, 3]),
        ((None, None, 0.65), [0, 4, 0, 3]),
        ((None, 2, 0.5), [0, 1, 0, 0]),
    ],
)
def test_the_sampler_draws_in_proportion(settings, shares):
    sampler = Sampler(*settings, 1.0, np.random.default_rng(0))
    draws = [sampler(np.log(np.float32([1, 4, 2, 3])), []) for _ in range(1500)]
    found = np.bincount(draws, minlength=4) / len(draws)
    np.testing.assert_allclose(found, np.divide(shares, sum(shares)), 0.2)


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([11], {}, "ids from 0 to 10"),
        ([[1], []], {}, "at least one token"),
        ([0.5], {}, "a row of token ids"),
        ([1], dict(max_new_tokens=300), "takes 300 tokens in all"),
        ([1], dict(top_p=1.5), "top_p"),
        ([1], dict(temperature=-1), "temperature"),
        ([1], dict(end_token="a b"), "one token"),
        ([[1], [2]], dict(stream=True), "one prompt"),
    ],
)
def test_mistakes_are_named(gpt2, prompt, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gpt2.generate(prompt, **options)
