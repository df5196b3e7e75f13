"""The layouts of CIFAR and MNIST, with the names of their classes."""

import re
from typing import NamedTuple

from recordmill.sources.examples.stats import Roles

_CIFAR10 = "airplane automobile bird cat deer dog frog horse ship truck"
_CIFAR100 = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly
    camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile
    cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo keyboard lamp
    lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain mouse mushroom
    oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate poppy porcupine
    possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper snail snake
    spider squirrel streetcar sunflower sweet_pepper table tank telephone television tiger tractor
    train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""
_CIFAR100_COARSE = """
    aquatic_mammals fish flowers food_containers fruit_and_vegetables household_electrical_devices
    household_furniture insects large_carnivores large_man-made_outdoor_things
    large_natural_outdoor_scenes large_omnivores_and_herbivores medium_mammals
    non-insect_invertebrates people reptiles small_mammals trees vehicles_1 vehicles_2
"""
_CIFAR_IMAGE = "uint8:3x32x32:chw"


class Preset(NamedTuple):
    """One well-known dataset."""

    files: re.Pattern[str]
    """The names of its files of examples."""
    record: dict[str, str]
    """The fields of its binary form."""
    labels: dict[str, str]
    """The feature that each entry of its pickled form is, beside the pixels in `data`."""
    roles: Roles


PRESETS = {
    "cifar10": Preset(
        re.compile(r"(data_batch_\d+|test_batch)(\.bin)?(\.gz)?"),
        {"label": "uint8", "image": _CIFAR_IMAGE},
        {"labels": "label"},
        Roles("label", image="image", classes={"label": _CIFAR10.split()}),
    ),
    "cifar100": Preset(
        re.compile(r"(train|test)(\.bin)?(\.gz)?"),
        {"coarse_label": "uint8", "label": "uint8", "image": _CIFAR_IMAGE},
        {"fine_labels": "label", "coarse_labels": "coarse_label"},
        Roles(
            "label",
            image="image",
            classes={"label": _CIFAR100.split(), "coarse_label": _CIFAR100_COARSE.split()},
        ),
    ),
    "mnist": Preset(
        re.compile(r".*idx\d-\w+(\.gz)?"),
        {},
        {},
        Roles("label", image="image", classes={"label": list(range(10))}),
    ),
}
