"""Prints the keys that each of three PyTorch workers reads. Argument: a version's folder."""

import json
import sys
from pathlib import Path

from tfrecord.torch.dataset import TFRecordDataset
from torch.utils.data import ChainDataset, DataLoader, get_worker_info


def with_worker(example):
    return get_worker_info().id, bytes(example["key"]).decode()


shards = [
    TFRecordDataset(str(shard), f"{shard.parent}/index/{shard.stem}.idx", transform=with_worker)
    for shard in sorted(Path(sys.argv[1]).glob("train-*"))
]
loader = DataLoader(ChainDataset(shards), None, num_workers=3, multiprocessing_context="fork")
print(json.dumps(list(loader)))
