import csv
import runpy
from pathlib import Path

import numpy as np
from PIL import Image

import recordmill
from support import encoded, picture, write


def run(name, *arguments):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / name))
    return example["main"]([*map(str, arguments)])


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_mnist(real_data, tmp_path):
    assert run("train_mnist.py", real_data / "mnist", tmp_path) >= 0.95


def test_titanic(real_data, tmp_path):
    assert run("train_titanic.py", real_data / "csv/titanic", tmp_path) >= 0.75
    passengers, answers = (
        rows(real_data / "csv/titanic/test.csv"),
        rows(tmp_path / "submission.csv"),
    )
    assert [row["PassengerId"] for row in answers] == [row["PassengerId"] for row in passengers]
    assert list(answers[0]) == ["PassengerId", "Survived"]
    assert {row["Survived"] for row in answers} == {"0", "1"}
    # Most women survived and most men did not. Answers out of line would agree half of the time.
    pairs = zip(passengers, answers, strict=True)
    assert np.mean([(p["Sex"] == "female") == (a["Survived"] == "1") for p, a in pairs]) > 0.8


def test_cats_and_dogs(real_data, tmp_path, capsys):
    model = run("train_photos.py", real_data / "catsdogs", tmp_path, "--steps", 5)
    assert model.optimizer.iterations == 5
    assert 0 < model.history.history["val_loss"][0] < 1
    assert capsys.readouterr().out.endswith(("looks like: 'cat'\n", "looks like: 'dog'\n"))


def test_photos_with_metadata(tmp_path):
    """The target is 1 for the bright photos of old patients, so neither input is enough alone."""
    random, files, lines = np.random.default_rng(0), {}, ["image_name,patient_id,age,sex,target"]
    ages = random.choice([25, 35, 65, 75], 100)
    for n in range(400):
        is_bright, age = random.integers(2), ages[n // 4]
        pixels = np.asarray(picture(seed=n)) // 2 + np.uint8(120 * is_bright)
        files[f"train/p{n}.jpg"] = encoded(Image.fromarray(pixels), "JPEG")
        sex = ["male", "female"][n // 4 % 2]
        lines.append(f"p{n},IP_{n // 4},{age},{sex},{int(is_bright and age > 50)}")
    folder = write(tmp_path / "in", files | {"train.csv": "\n".join(lines)})
    assert run("train_with_metadata.py", folder, tmp_path / "out") >= 0.95


def test_spoken_digits(real_data, tmp_path):
    assert run("train_spoken_digits.py", real_data / "audio/fsdd/recordings", tmp_path) >= 0.3
    train, val = (
        {each["key"].split("_")[1] for each in split}
        for split in recordmill.open(tmp_path).values()
    )
    assert (len(train), len(val), train & val) == (5, 1, set())


def test_a_detector_of_blood_cells(real_data, tmp_path, capsys):
    assert run("train_detector.py", real_data / "voc/bccd", tmp_path) >= 0.5
    assert "has a 'RBC' at" in capsys.readouterr().out


def test_a_unet_of_membranes(real_data, tmp_path):
    """Calling every pixel the commoner class would score about 0.39."""
    assert run("train_unet.py", real_data / "masks/membrane_binary", tmp_path) >= 0.6


def test_news_topics(real_data, tmp_path):
    assert run("train_text.py", real_data / "text/bbc", tmp_path) >= 0.93


def test_store_sales_are_forecast_better_than_by_the_week_before(real_data, tmp_path):
    error, of_last_week = run("train_forecast.py", real_data / "series/walmart", tmp_path)
    assert error < of_last_week


def test_ultrasound_clips(real_data, tmp_path):
    history = run("train_video.py", real_data / "video/pocus_lung", tmp_path)
    assert history["accuracy"][-1] >= 0.75
    assert np.isfinite(history["val_loss"]).all()


def test_dicom_slices(real_data, tmp_path):
    history = run("train_dicom.py", real_data / "dicom/dicomdir", tmp_path)
    assert history["loss"][-1] < history["loss"][0] / 4
    assert history["val_loss"][-1] < history["val_loss"][0]
