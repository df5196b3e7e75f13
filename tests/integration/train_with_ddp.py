"""One of two processes that train on loopback, and print each batch's ids.

python train_with_ddp.py DATASET FOLDER RANK STEPS

It resumes from any state in FOLDER. After STEPS steps it saves one, and waits to be killed.
"""

import json
import os
import signal
import sys
from pathlib import Path

import torch

import recordmill

dataset, folder, rank, steps = sys.argv[1:]
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
meeting = f"file://{folder}/group-{steps}"
torch.distributed.init_process_group("gloo", meeting, rank=int(rank), world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 2))
loader = recordmill.open(dataset)["train"].to_torch().loader(4, shuffle=True)
saved, left = Path(folder, "state.json"), int(steps)
if saved.exists():
    loader.load_state_dict(json.loads(saved.read_text()))
for _ in range(loader.state_dict()["epoch"], 3):
    for inputs, labels in loader:
        torch.nn.functional.cross_entropy(model(inputs["id"].float()[:, None]), labels).backward()
        assert not {"tensorflow", "apache_beam"} & sys.modules.keys()
        if not (left := left - 1) and rank == "0":
            saved.write_text(json.dumps(loader.state_dict()))
        print(inputs["id"].tolist(), flush=True)
        if not left:
            signal.pause()
