import json
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import recordmill
from support import recording, tf_read, tone, write

pytestmark = pytest.mark.usefixtures("in_sequence")
WORDS = ["<unk>", "<s>", "</s>", "<pad>", "a", "b", "c", "user", "assistant", "f"]
TEMPLATE = (
    "{{ bos_token }}{% for tool in tools or [] %}{{ tool.name }} {% endfor %}"
    "{% for it in messages %}{% if it.role == 'robot' %}{{ raise_exception('No robots') }}"
    "{% endif %}{{ it.role }} {% generation %}{{ it.content }}{% endgeneration %} {% endfor %}"
)
IN_ORDER = {"val_ratio": 0, "shuffle": False}


def save_tokenizer(folder, words=WORDS, **config):
    tokenizer = Tokenizer(models.WordLevel({it: n for n, it in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(words[:4])
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", None, [("<s>", 1), ("</s>", 2)]
    )
    tokenizer.enable_padding(length=20)
    settings = json.dumps({"bos_token": "<s>", "pad_token": {"content": "<pad>"}, **config})
    return write(
        folder / "model", {"tokenizer.json": tokenizer.to_str(), "tokenizer_config.json": settings}
    )


def build(folder, rows, label=None, **settings):
    write(folder, {"t.jsonl": "\n".join(map(json.dumps, rows))})
    return recordmill.build(
        recordmill.Table(folder / "t.jsonl", label=label), folder / "out", **IN_ORDER, **settings
    )


def ids_of(data):
    return [list(it["input_ids"]) for it in tf_read(Path(data.path), "train")]


def test_a_batch_has_the_tokenizers_padding_and_a_mask(tmp_path):
    write(tmp_path / "in", {"x/1.txt": "a", "y/2.txt": "b c zzz"})
    model = str(save_tokenizer(tmp_path) / "tokenizer.json")
    data = recordmill.build(
        recordmill.Texts(tmp_path / "in"), tmp_path / "out", tokenizer=model, **IN_ORDER
    )
    expected = {
        "input_ids": [[1, 4, 2, 3, 3], [1, 5, 6, 0, 2]],
        "attention_mask": [[1, 1, 1, 0, 0], [1] * 5],
    }
    for inputs in (
        next(recordmill.load(data, batch_size=2, as_supervised=True).as_numpy_iterator())[0],
        next(data["train"].batches(2, as_supervised=True))[0],
        data.preprocess(["a", "b c zzz"]),
    ):
        assert {name: it.tolist() for name, it in inputs.items()} == expected
    recordmill.verify(data)


def test_tokens_are_cut_at_the_models_limit_and_the_text_is_not(tmp_path):
    model, rows = str(save_tokenizer(tmp_path, model_max_length=4)), [{"text": "a b c a"}]
    data = build(tmp_path, rows, tokenizer=model)
    assert (ids_of(data), data["train"][0]["text"]) == ([[1, 4, 5, 2]], "a b c a")
    assert any("cut at 4 tokens" in it for it in data.summary.guesses)
    assert ids_of(build(tmp_path, rows, tokenizer=model, max_tokens=0)) == [[1, 4, 5, 6, 4, 2]]


def test_a_changed_tokenizer_is_noticed(tmp_path):
    model, rows = str(save_tokenizer(tmp_path)), [{"text": "a"}]
    first = build(tmp_path, rows, tokenizer=model)
    save_tokenizer(tmp_path, [*WORDS[:4], "z", "a"])
    later = build(tmp_path, rows, tokenizer=model, allow_schema_change=True)
    assert (ids_of(first), ids_of(later)) == ([[1, 4, 2]], [[1, 5, 2]])
    assert first.schema.tokenizer.digest != later.schema.tokenizer.digest
    card = Path(recordmill.card(later, tmp_path / "card.md")).read_text()
    assert later.schema.tokenizer.digest in card
    assert str(tmp_path) not in card


def test_a_chat_has_one_start_token(tmp_path):
    model = str(save_tokenizer(tmp_path, chat_template=TEMPLATE))
    rows = [
        {"messages": [{"role": it, "content": "a"}], "tools": [{"name": "f"}]}
        for it in ("user", "robot")
    ]
    data = build(tmp_path, rows, tokenizer=model)
    assert ids_of(data) == [[1, 9, 7, 4]]
    assert data.preprocess(rows[0])["input_ids"].tolist() == [1, 9, 7, 4]
    reject = json.loads(Path(data.path, "rejects.jsonl").read_text())
    assert (reject["key"], reject["reason"][-9:]) == ("t.jsonl:2", "No robots")
    assert ids_of(build(tmp_path / "2", [{"text": "<s> user a"}], tokenizer=model)) == [[1, 7, 4]]


def test_a_template_runs_no_code(tmp_path):
    model = str(save_tokenizer(tmp_path, chat_template="{{ messages.__class__.__mro__ }}"))
    with pytest.raises(recordmill.DataError, match="unsafe"):
        build(tmp_path, [{"messages": [{"role": "user"}]}], tokenizer=model)


@pytest.mark.parametrize(
    ("row", "model", "message"),
    [
        ({"q": "a", "r": "b"}, "model", "Pass --tokenize with one of these: 'q', 'r'"),
        ({"messages": [{"role": "user"}]}, "model", "has no chat template"),
        ({"text": "a", "input_ids": [1]}, "model", "which the source has"),
        ({"text": "a"}, "t.json", "expected a tokenizer.json"),
    ],
)
def test_wrong_settings(tmp_path, row, model, message):
    save_tokenizer(tmp_path)
    with pytest.raises(recordmill.UsageError, match=message):
        build(tmp_path, [row], tokenizer=str(tmp_path / model))


def joined(example):
    return {"text": f"{example['q']} {example['r']}"}


def test_the_results_of_a_function_are_tokenized(tmp_path):
    model, rows = str(save_tokenizer(tmp_path)), [{"q": "a", "r": "b"}, {"q": "c", "r": "c"}]
    build(tmp_path, rows[:1], tokenizer=model, function=joined)
    assert ids_of(build(tmp_path, rows, tokenizer=model, function=joined)) == [
        [1, 4, 5, 2],
        [1, 6, 6, 2],
    ]


def test_each_feature_has_its_own_padding(tmp_path):
    names = "input_ids", "attention_mask", "token_type_ids", "labels", "other", "tags"
    data = build(tmp_path, [dict.fromkeys(names, it) for it in ([1], [1, 1])])
    options = {"padding": {"tags": 9}}
    for batch in (
        next(data["train"].batches(2, **options)),
        next(iter(recordmill.load(data, batch_size=2, **options))),
    ):
        assert [int(batch[it][0, 1]) for it in names] == [0, 0, 0, -100, -1, 9]
    for batch in (
        next(data["train"].batches(2, features=["other", "other_length"])),
        next(iter(recordmill.load(data, batch_size=2, features=["other", "other_length"]))),
    ):
        assert np.array(batch["other_length"]).tolist() == [1, 2]
    with pytest.raises(recordmill.UsageError, match=r"padding: found 0\.5 for 'tags'"):
        data["train"].batches(2, padding={"tags": 0.5})


def test_a_padded_batch_of_sound_has_its_lengths(tmp_path):
    write(tmp_path / "in", {"a/1.wav": recording(tone(0.1)), "b/2.wav": recording(tone(0.2))})
    data = recordmill.build(recordmill.Audio(tmp_path / "in"), tmp_path / "out", **IN_ORDER)
    pair = next(data["train"].batches(2, as_supervised=True, features=["audio", "audio_length"]))
    for batch in (
        pair[0],
        next(data["train"].batches(2)),
        next(iter(recordmill.load(data, batch_size=2))),
    ):
        assert (batch["audio"].shape, list(batch["audio_length"])) == ((2, 1600, 1), [800, 1600])
