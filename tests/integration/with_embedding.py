"""test_embedding.py runs these where the `embed` extra is installed. They download some models."""

import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import transformers
from PIL import Image
from playwright.sync_api import expect

import recordmill
from cleaning_support import scene, scenes
from recordmill import Arrays, Images, UsageError
from recordmill.sources.pretrained import Model
from report_support import serving
from support import npz, write

pytestmark = pytest.mark.usefixtures("here", "in_sequence")

RESNET, DINO = "timm/resnet18.a1_in1k", "facebook/dinov2-small"


@pytest.fixture
def embedded(monkeypatch):
    """Returns how many images have gone through a model since the last look."""
    counts, embed = [], Model.embed
    monkeypatch.setattr(
        Model, "embed", lambda it, all_: counts.append(len(all_)) or embed(it, all_)
    )
    return lambda: sum(counts.pop() for _ in counts.copy())


def assert_as_the_model_gives(split, name, feature="image"):
    model = transformers.AutoModel.from_pretrained(name).requires_grad_(False)
    images = [it[feature] for it in split]
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(
        images=list(map(Image.fromarray, images)), return_tensors="pt"
    )
    np.testing.assert_allclose(split.embeddings(), model(**inputs).pooler_output, 1e-3, 1e-3)


def test_a_night_embeds_only_what_is_new(embedded):
    source = Images(write("in", scenes(10)), size=32)
    data = recordmill.build(source, "out", embed=RESNET, shards=2)
    assert (embedded(), set(data.schema.features)) == (
        10,
        {"image", "height", "width", "label", "key"},
    )
    write("in", {"cat/new.jpg": scenes(12)["cat/10.jpg"]})
    Path("in/cat/2.jpg").rename("in/dog/2.jpg")
    Path("in/dog/3.jpg").unlink()
    recordmill.build("out")
    assert (recordmill.build("out").version, embedded()) == (2, 1)
    recordmill.erase("out", "key = 'cat/4.jpg'", yes=True)
    for version in "out/v0001", "out/v0002":
        recordmill.verify(version)
        assert_as_the_model_gives(recordmill.open(version)["val+train"][::-1], RESNET)
    with pytest.raises(UsageError, match="was built with --embed"):
        recordmill.build(source, "out", shards=2)
    data = recordmill.build(source, "out", embed="default", shards=2)
    assert embedded() == 9
    assert_as_the_model_gives(data["train"], DINO)


def test_the_command_loads_the_model_quietly_from_several_threads():
    flags = "--size=32", "--shards=4", f"--embed={RESNET}"
    command = sys.executable, "-m", "recordmill", "images", write("in", scenes(12)), "out", *flags
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_folder_is_a_model_too_and_arrays_are_images(embedded):
    files = huggingface_hub.snapshot_download(RESNET, allow_patterns=["*.json", "*.safetensors"])
    shutil.copytree(files, "model")
    write("in", {"a.npz": npz(x=np.stack([scene(n, 20, 20) for n in range(5)]))})
    data = recordmill.build(Arrays("in", image="x"), "out", embed="model")
    assert_as_the_model_gives(data["train"], RESNET, "x")
    Path("model/model.safetensors").rename("model/pytorch_model.bin")  # A pickle can run code.
    with pytest.raises(UsageError, match=r"model: expected config.json and .safetensors"):
        recordmill.build("out")
    with pytest.raises(UsageError, match="is no folder, and could not be downloaded"):
        recordmill.build(Arrays("in", image="x"), "out", embed="./no/such/folder")


def test_wrong_labels_are_found_accepted_and_gone(real_data, browser, embedded):
    wrong = {"cat/dog.1.jpg", "cat/dog.2.jpg", "dog/cat.1.jpg", "dog/cat.2.jpg"}
    for name, number in itertools.product(("cat", "dog"), range(1, 81)):
        file = f"{name}.{number}.jpg"
        key = next((it for it in wrong if it.endswith(f"/{file}")), f"{name}/{file}")
        write("in", {key: (real_data / "catsdogs" / file).read_bytes()})
    write("in", {"cat/cells.jpg": min(real_data.glob("voc/bccd/**/*.jpg")).read_bytes()})
    data = recordmill.build(Images("in", size=224), "out", embed="default")
    lines = list(map(json.loads, Path(data.path, "suspects.jsonl").read_text().splitlines()))
    assert {(it["key"], it["suggested"]) for it in lines[:4]} == {(it, it[4:7]) for it in wrong}
    assert [it["score"] for it in lines[:4]] == sorted(
        (it["score"] for it in lines[:4]), reverse=True
    )
    assert next(it["key"] for it in lines if it["flag"] == "outlier") == "cat/cells.jpg"
    with serving("out") as address:
        (page := browser.new_page()).goto(address)
        page.get_by_role("button", name="likely wrong labels").click()
        for line in lines[:4]:
            expect(page.locator("#enlarged-title")).to_have_text(line["key"])
            page.keyboard.press("a")
        expect(page.locator("#pending-note")).to_contain_text("4 changes saved")
        page.goto(f"{address}#search=dog/cat.1.")
        page.reload()
        page.locator(".card").click()
        page.keyboard.press("m")
        expect(page.locator("#total")).to_contain_text("most like the first")
        alike = page.locator(".card .name").all_inner_texts()[:10]
        assert (alike[0], {it[4:8] for it in alike}) == ("dog/cat.1.jpg", {"cat."})
    embedded()
    data = recordmill.build("out", corrections="out/corrections.csv")
    assert embedded() == 0
    assert not any(key in Path(data.path, "suspects.jsonl").read_text() for key in wrong)


def test_distilbert_takes_a_padded_batch_of_its_tokens():
    name, texts = "distilbert/distilbert-base-uncased", ["Good.", "Not so good! " * 200]
    write(Path("in"), {f"{n}/a.txt": text for n, text in enumerate(texts)})
    data = recordmill.build(recordmill.Texts("in"), "out", tokenizer=name, shuffle=False)
    ((inputs, labels),) = data["train"].to_torch().loader(2)
    expected = transformers.AutoTokenizer.from_pretrained(name)(
        texts, padding=True, truncation=True
    )
    assert {key: it.tolist() for key, it in inputs.items()} == {
        key: expected[key] for key in inputs
    }
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    assert model(**inputs, labels=labels).loss.isfinite()


def test_real_chats_have_the_tokens_that_transformers_gives_them(real_data):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    data = recordmill.build(
        recordmill.Table(real_data / "text/chats/Text-GSM8K"), "out", tokenizer=name
    )
    # AutoTokenizer would replace the file's own rule for digits.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    for example in data["val"]:
        expected = tokenizer.apply_chat_template(example["messages"], return_dict=True)
        assert example["input_ids"].tolist() == expected["input_ids"]
    assert len(data["val"]) > 9
