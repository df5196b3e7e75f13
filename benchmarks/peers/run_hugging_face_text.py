"""Loads, splits and saves text with Hugging Face datasets. Arguments: source, output, tokenizer."""

import sys
from pathlib import Path

import datasets
from tokenizers import Tokenizer

if __name__ == "__main__":
    source, output, *folders = map(Path, sys.argv[1:])
    cache = {"cache_dir": str(output / "cache")}
    if tables := [str(it) for it in source.glob("*.jsonl")]:
        data = datasets.Dataset.from_json(tables, **cache)
    else:  # Its own loader of text files is several times as slow, and gives no labels.
        files = list(source.rglob("*.txt"))
        columns = {
            "text": [it.read_text() for it in files],
            "label": [it.parent.name for it in files],
        }
        data = datasets.Dataset.from_dict(columns)
    for folder in folders:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.enable_truncation(512)

        def tokenize(texts, tokenizer=tokenizer):
            found = tokenizer.encode_batch_fast(texts)
            return {
                "input_ids": [it.ids for it in found],
                "attention_mask": [it.attention_mask for it in found],
            }

        data = data.map(tokenize, input_columns="text", batched=True)
    data.train_test_split(0.2, seed=0).save_to_disk(output / "saved")
