"""A tokenizer's files. Older folders have only a vocabulary, from which tokenizer.json follows."""

from collections.abc import Mapping
from typing import Any

from crosstrain._pretrained.folders import parsed

Files = Mapping[str, str]  # each one's text, by name
_BERT_TOKENS = {
    f"{name}_token": f"[{name.upper()}]" for name in ("unk", "sep", "cls", "pad", "mask")
}


def has_vocabulary(files: Files) -> bool:
    choices = {"tokenizer.json"}, {"vocab.txt"}, {"vocab.json", "merges.txt"}
    return any(names <= {*files} for names in choices)


def settings_of(files: Files, where: str) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name in ("special_tokens_map.json", "tokenizer_config.json"):
        settings |= parsed(files.get(name, "{}"), f"{where}/{name}")
    return {
        name: value.get("content") if name.endswith("_token") and isinstance(value, dict) else value
        for name, value in settings.items()
    }


def separator_of(files: Files, where: str) -> int | None:
    """The id of BERT's [SEP], found without the tokenizers library."""
    token = settings_of(files, where).get("sep_token") or "[SEP]"
    added = specification(files, where, "bert")["added_tokens"] if has_vocabulary(files) else []
    return next((each["id"] for each in added if each["content"] == token), None)


def specification(files: Files, where: str, model_type: str) -> dict[str, Any]:
    """The content of tokenizer.json."""
    if "tokenizer.json" in files:
        return {"added_tokens": []} | parsed(files["tokenizer.json"], f"{where}/tokenizer.json")
    if "vocab.txt" not in files and model_type not in ("gpt2", "roberta"):
        raise FileNotFoundError(f"{where}: expected a tokenizer.json, found none. Add it.")
    settings = settings_of(files, where)
    try:
        if "vocab.txt" in files:
            made = _word_pieces(files["vocab.txt"], settings)
        else:
            words = parsed(files["vocab.json"], f"{where}/vocab.json")
            made = _byte_pairs(words, files["merges.txt"], settings, model_type == "roberta")
    except KeyError as token:
        raise ValueError(f"{where}: its vocabulary lacks the token {token}.") from None
    more = parsed(files.get("added_tokens.json", "{}"), f"{where}/added_tokens.json")
    described = settings.get("added_tokens_decoder") or {}
    added = {each["id"]: each for each in made["added_tokens"]}
    added |= {number: _added(token, number, False) for token, number in more.items()}
    added |= {int(n): _added("", int(n), False) | fields for n, fields in described.items()}
    return {"version": "1.0", **made, "added_tokens": [added[n] for n in sorted(added)]}


def _added(token: str, number: int, is_special: bool = True) -> dict[str, Any]:
    flags = dict(single_word=False, lstrip=token == "<mask>", rstrip=False)
    return dict(id=number, content=token, special=is_special, normalized=not is_special, **flags)


def _word_pieces(text: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    words = {word: n for n, word in enumerate(text.removesuffix("\n").split("\n"))}
    tokens = {name: settings.get(name) or usual for name, usual in _BERT_TOKENS.items()}
    ends = {end: [tokens[f"{end}_token"], words[tokens[f"{end}_token"]]] for end in ("sep", "cls")}
    pieces = dict(continuing_subword_prefix="##", max_input_chars_per_word=100)
    return dict(
        added_tokens=[_added(token, words[token]) for token in tokens.values() if token in words],
        normalizer=dict(
            type="BertNormalizer",
            clean_text=True,
            handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            strip_accents=settings.get("strip_accents"),
            lowercase=settings.get("do_lower_case", True),
        ),
        pre_tokenizer=dict(type="BertPreTokenizer"),
        model=dict(type="WordPiece", vocab=words, unk_token=tokens["unk_token"], **pieces),
        post_processor=dict(type="BertProcessing", **ends),
        decoder=dict(type="WordPiece", prefix="##", cleanup=True),
    )


def _byte_pairs(
    words: dict[str, int], merges: str, settings: Mapping[str, Any], is_roberta: bool
) -> dict[str, Any]:
    pairs = [line for line in merges.split("\n") if line and not line.startswith("#version")]
    spacing = dict(add_prefix_space=bool(settings.get("add_prefix_space")), trim_offsets=True)
    after = by_bytes = dict(type="ByteLevel", use_regex=True, **spacing)
    special = ["<|endoftext|>"]
    if is_roberta:
        special = ["<s>", "</s>", "<unk>", "<pad>", "<mask>"]
        ends = dict(sep=["</s>", words["</s>"]], cls=["<s>", words["<s>"]])
        after = dict(type="RobertaProcessing", **ends, **spacing)
    return dict(
        added_tokens=[_added(token, words[token]) for token in special if token in words],
        normalizer=None,
        pre_tokenizer=by_bytes,
        model=dict(type="BPE", vocab=words, merges=pairs),
        post_processor=after,
        decoder=by_bytes,
    )
