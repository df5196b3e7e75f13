import itertools
import json
import random
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recordmill
from support import tf_read, write

pytestmark = pytest.mark.usefixtures("in_sequence")


def essay(seed, words=120):
    return " ".join(f"w{n}" for n in random.Random(seed).choices(range(5000), k=words))


def edited(text):
    return f"Updated: {text.upper().replace(' ', ',  ', 3)} Share this!"


def lines_of(data, name):
    return list(map(json.loads, Path(data.path, name).read_text().splitlines()))


def pairs_in(data):
    return {frozenset((it["a"], it["b"])) for it in lines_of(data, "near_duplicates.jsonl")}


def texts(folder, files, build_with={}, **settings):  # noqa: B006
    source = recordmill.Texts(write(folder / "in", files), **settings)
    return recordmill.build(source, folder / "out", **build_with)


def table(folder, rows, build_with={}, **settings):  # noqa: B006
    lines = "\n".join(json.dumps(it, ensure_ascii=False) for it in rows)
    source = recordmill.Table(write(folder / "in", {"t.jsonl": lines}), **settings)
    return recordmill.build(source, folder / "out", **build_with)


IN_ORDER = {"val_ratio": 0, "shuffle": False}
CAFE = "Le café était très bon, à côté de l'hôtel.\nVoilà \u2013 c'est déjà l'été.\n"


def test_a_file_gives_the_same_text_however_it_was_saved(tmp_path):
    files = {f"good/{it}.txt": CAFE.encode(it) for it in ("utf-8", "utf-8-sig", "utf-16", "cp1252")}
    files |= {
        "bad/10421": CAFE.replace("\n", "\r\n").encode(),
        "README.md": "About",
        "a.png": b"\0",
    }
    data = texts(
        tmp_path, files | {"good/empty.txt": " \n", "good/zip.txt": b"PK\3\4\0\0\xff" * 9}, IN_ORDER
    )
    assert [it["text"] for it in tf_read(Path(data.path), "train")] == [[CAFE.encode()]] * 5
    assert list(data["train"]["text"]) == [CAFE] * 5
    assert (data.classes, data.summary.ignored) == (["bad", "good"], 2)
    assert any("good/cp1252.txt" in it for it in data.summary.warnings)
    rejects = {it["key"]: it["reason"][:14] for it in lines_of(data, "rejects.jsonl")}
    assert rejects == {"good/empty.txt": "the file is em", "good/zip.txt": "it is not text"}
    inputs, labels = next(iter(recordmill.load(data, batch_size=2, as_supervised=True)))
    assert (inputs.numpy().tolist(), labels.numpy().tolist()) == ([CAFE.encode()] * 2, [0, 1])
    assert data.preprocess("a\r\nb") == "a\nb"
    assert data.preprocess(tmp_path / "in/good/utf-16.txt") == CAFE


def test_an_encoding_can_be_named_and_a_label_file_is_no_example(tmp_path):
    files = {
        "a.txt": "Да".encode("koi8-r"),
        "b.txt": "Нет",
        "labels.txt": "file,label\na.txt,x\nb.txt,y",
    }
    data = texts(
        tmp_path, files, IN_ORDER, file_encoding="koi8-r", labels=tmp_path / "in/labels.txt"
    )
    assert (list(data["train"]["text"]), data.summary.rejected) == (["Да", "Нет"], 0)


def test_near_duplicates_stay_together_also_when_one_comes_later(tmp_path):
    first = texts(tmp_path, {f"a{n}.txt": essay(n) for n in range(30)}, labels="none")
    later = texts(tmp_path, {f"b{n}.txt": edited(essay(n)) for n in range(30)}, labels="none")
    assert sorted(it[1:] for it in later["val"]["key"]) == sorted(
        2 * [it[1:] for it in first["val"]["key"]]
    )
    assert pairs_in(later) == {frozenset((f"a{n}.txt", f"b{n}.txt")) for n in range(30)}
    dropped = texts(
        tmp_path,
        {},
        {"near_duplicates": "drop", "resplit": True, "allow_shrink": True},
        labels="none",
    )
    assert sum(map(len, dropped.values())) == 30


@pytest.mark.parametrize(
    "spell",
    [str, lambda text: "".join(chr(0x4E00 + int(it)) for it in re.findall(r"\d+", text))],
    ids=["words", "Chinese"],
)
def test_a_tables_long_texts_are_linked(tmp_path, spell):
    rows = [{"id": n, "body": spell(essay(n // 2) + f" w{n}"), "n": n % 3} for n in range(60)]
    data = table(tmp_path, rows, key="id")
    assert sorted(data["val"]["id"] // 2) == sorted(2 * list(set(data["val"]["id"] // 2)))
    assert len(pairs_in(data)) == 30


def test_a_shared_prompt_and_short_texts_make_no_group(tmp_path):
    rows = [{"text": f"{essay('prompt', 200)} {essay(n, 25)}"} for n in range(200)]
    rows += [{"text": it} for it in ("good", "bad", "not so good at all", "." * 99, "!" * 99)]
    assert pairs_in(table(tmp_path, [*rows, {"text": rows[0]["text"] + " end"}])) == {
        frozenset(("t.jsonl:1", "t.jsonl:206"))
    }


def test_many_near_copies_are_no_boilerplate(tmp_path):
    rows = [{"text": f"{essay(n % 20)} v{n}", "of": n % 20} for n in range(500)]
    data = table(tmp_path, rows)
    assert (len(data["val"]), len(set(data["val"]["of"]))) == (100, 4)


def test_chats_are_compared_by_what_is_said_in_them(tmp_path):
    def chat(text):
        system = {"content": essay("system {}", 300) + ' {"a"} \\', "role": "system"}
        return {"messages": [system, {"role": "user", "content": text}], "tools": [[essay(-1)]]}

    marked = essay(1, 30).replace(" ", "\n", 9).replace(" ", "\xa0", 9).replace(" ", "\u3002")
    rows = [chat(essay(n, 30)) for n in range(1, 10)] + [chat(marked)]
    assert pairs_in(table(tmp_path, rows)) == {frozenset(("t.jsonl:1", "t.jsonl:10"))}


def test_drop_keeps_rows_that_share_only_a_passage(tmp_path):
    rows = [{"context": essay(0), "question": it} for it in ("Who?", "Why?")]
    assert len(table(tmp_path, rows, IN_ORDER | {"near_duplicates": "drop"})["train"]) == 2


def test_the_layout_of_the_imdb_reviews(tmp_path):
    folders = "train/pos", "train/neg", "train/unsup", "test/pos", "test/neg"
    files = {f"{it}/{n}_7.txt": f"{it} {n}" for it in folders for n in range(5)}
    files |= {it: it for it in ("imdbEr.txt", "imdb.vocab", "README", "test/urls_pos.txt")}
    data = texts(tmp_path, files)
    assert (data.classes, list(map(len, data.values()))) == (["neg", "pos"], [8, 2, 10])


def test_the_near_duplicates_among_real_articles(real_data, tmp_path):
    data = recordmill.build(recordmill.Texts(real_data / "text/bbc"), tmp_path)
    grams, having = {}, {}
    for example in data["train+val"]:
        words = re.findall(r"\w+", example["text"].lower())
        grams[example["key"]] = {hash(tuple(words[n : n + 5])) for n in range(len(words) - 4)}
        for gram in sorted(grams[example["key"]])[:20]:
            having.setdefault(gram, []).append(example["key"])

    def jaccard(a, b):
        return len(grams[a] & grams[b]) / len(grams[a] | grams[b])

    text = dict(zip(data["train+val"]["key"], data["train+val"]["text"], strict=True))
    pairs = {frozenset(it) for keys in having.values() for it in itertools.combinations(keys, 2)}
    near = {it for it in pairs if jaccard(*it) >= 0.8 and len({text[key] for key in it}) == 2}
    assert len(near) >= 59
    assert near <= pairs_in(data)
    assert min(jaccard(*it) for it in pairs_in(data)) > 0.6


CHAT = [
    {"role": "user", "content": "Line\u2028two\u2029"},
    {"role": "assistant", "tool_calls": [{"z": 1, "a": {"big": 2**70}}, {"other": None}]},
]
NESTED = [
    {"messages": CHAT, "mixed": [1, "1", 2.5], "late": None, "either": "text", "grid": [[1], []]},
    {"messages": [], "mixed": ["a"], "late": "now", "either": [{"type": "text"}], "grid": [[2.5]]},
    {"messages": CHAT[:1], "mixed": [2], "late": "then", "either": 7, "grid": [[3]]},
]


@pytest.mark.parametrize("files", [1, 3])
def test_nested_values_come_back_as_they_were(tmp_path, files):
    parts = {
        f"{n}.jsonl": "\n".join(json.dumps(it, ensure_ascii=False) for it in rows)
        for n, rows in enumerate(np.array_split(NESTED, files))
    }
    data = recordmill.build(
        recordmill.Table(write(tmp_path / "in", parts)), tmp_path / "out", **IN_ORDER
    )
    for name in NESTED[0].keys() - {"late"}:
        expected = [row[name] for row in NESTED]
        assert repr([it[name] for it in data["train"]]) == repr(expected)
        assert list(next(data["train"].batches(3))[name]) == expected
        assert [json.loads(it[name].numpy()) for it in recordmill.load(data)] == expected
        assert list(map(json.loads, data["train"].to_arrow()[name].to_pylist())) == expected
    assert list(data["train"]["late"].filled("")) == ["", "now", "then"]
    assert len(data["train"].where("messages LIKE '%tool_calls%'")) == 1
    assert data.preprocess(NESTED[0])["messages"] == CHAT
    recordmill.verify(data)


def test_an_object_is_columns_unless_it_is_to_be_json(tmp_path):
    rows = [{"meta": {"a": 1}}, {"meta": {"b": {"c": None}, "a": 2}}]
    assert list(table(tmp_path, rows, IN_ORDER)["train"]["meta.a"]) == [1, 2]
    assert list(table(tmp_path / "whole", rows, IN_ORDER, type={"meta": "json"})["train"]) == rows


def test_a_column_stays_json_and_is_never_split_in_two(tmp_path):
    table(tmp_path, [{"v": [1]}, {"v": [[2]]}], IN_ORDER)
    assert list(table(tmp_path, [{"v": [1]}], IN_ORDER)["train"]) == [{"v": [1]}]
    with pytest.raises(recordmill.DataError, match=r"objects in others.*--type v=json"):
        table(tmp_path / "2", [{"v": [{"a": 1}]}, {"v": {"a": 1}}])


def test_nested_values_in_parquet_and_in_csv(tmp_path):
    rows = [{"m": [{"role": "user", "n": n}], "o": {"a": [n]}} for n in range(3)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "t.parquet")
    source = recordmill.Table(tmp_path / "t.parquet", type={"o": "json"})
    assert list(recordmill.build(source, tmp_path / "a", **IN_ORDER)["train"]) == rows
    write(tmp_path, {"t.csv": 'n,m\n1,"[{""a"": 1}]"\n2,[1\n3,[]\n'})
    data = recordmill.build(
        recordmill.Table(tmp_path / "t.csv", type={"m": "json"}), tmp_path / "b", **IN_ORDER
    )
    assert [it["m"] for it in data["train"]] == [[{"a": 1}], []]
    assert lines_of(data, "rejects.jsonl")[0]["reason"] == "m: found '[1', expected JSON"


def count_turns(example):
    return example | {"messages": example["messages"][:1], "turns": len(example["messages"])}


def test_a_function_takes_and_gives_nested_values_on_every_night(tmp_path):
    for count in 2, 3:
        rows = [{"messages": it["messages"]} for it in NESTED[:count]]
        data = table(tmp_path, rows, IN_ORDER | {"function": count_turns})
        assert list(data["train"]) == list(map(count_turns, rows))
    copy = recordmill.build(data["train"], tmp_path / "copy", **IN_ORDER)
    assert list(copy["train"]) == list(data["train"])
