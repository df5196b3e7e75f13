"""Text files, a table of posts and chats, beside Hugging Face datasets."""

import os

import inputs
from measure import Bench

TOKENIZER = "distilbert/distilbert-base-uncased"


def run(bench: Bench) -> None:
    del os.environ["HF_HUB_OFFLINE"]
    import huggingface_hub

    folder = huggingface_hub.snapshot_download(TOKENIZER, allow_patterns="tokenizer*.json")
    os.environ["HF_HUB_OFFLINE"] = "1"
    for title, command, source, tokenizer in (
        ("2,000 text files", "text", inputs.articles(bench, 2000), None),
        ("50,000 text files", "text", inputs.articles(bench, 50_000), None),
        ("The same, tokenized", "text", inputs.articles(bench, 50_000), folder),
        ("300,000 posts", "table", inputs.posts(bench, 300_000), None),
        ("100,000 chats", "table", inputs.chats(bench, 100_000), None),
    ):
        flags = ["--tokenizer", tokenizer] if tokenizer else []
        peer = "run_hugging_face_text.py", source, bench.output, *flags[1:]
        ways = {
            "Recordmill": bench.build(command, source, *flags),
            "With --near-duplicates off": bench.build(
                command, source, *flags, "--near-duplicates=off"
            ),
            "Hugging Face datasets": bench.peer(*peer, group="rivals"),
        }
        bench.compare(title, ways)
