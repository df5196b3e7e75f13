"""One of two processes that train on loopback, and write down the ids that they were given.

python train_with_trainers.py DATASET FOLDER, with RANK and the like in the environment.
"""

import json
import os
import sys
from pathlib import Path

import lightning
import torch
from accelerate import Accelerator

import recordmill

dataset, folder = sys.argv[1:]
train, seen = recordmill.open(dataset)["train"].to_torch(), {}


class Model(lightning.LightningModule):
    def __init__(self, name):
        super().__init__()
        self.layer, self.epochs = torch.nn.Linear(1, 2), seen.setdefault(name, [])

    def train_dataloader(self):
        return train.loader(3, shuffle=True)

    def on_train_epoch_start(self):
        self.epochs.append([])

    def training_step(self, batch):
        self.epochs[-1].append((ids := batch[0]["id"]).tolist())
        return torch.nn.functional.cross_entropy(self.layer(ids.float()[:, None]), batch[1])

    def predict_step(self, batch):
        return batch[0]["id"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def trainer(epochs, **options):
    options |= {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
    return lightning.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", max_epochs=epochs, **options
    )


early = train.loader(3, shuffle=True)  # Before there is a process group.
rank = int(os.environ["RANK"])
torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
(first := trainer(2)).fit(Model("lightning"), early)
first.save_checkpoint(saved := Path(folder, "saved.ckpt"))
trainer(3).fit(Model("lightning"), ckpt_path=saved)
trainer(3, reload_dataloaders_every_n_epochs=1).fit(Model("reloaded"))
predicted = torch.cat(trainer(1).predict(Model("predict"), train.loader(3))).tolist()

accelerator = Accelerator(cpu=True)
shuffled, in_order = accelerator.prepare(train.loader(3, shuffle=True), train.loader(3))
seen["accelerate"] = [[inputs["id"].tolist() for inputs, _ in shuffled] for _ in range(3)]
gathered = torch.cat([accelerator.gather_for_metrics(inputs["id"]) for inputs, _ in in_order])
result = seen | {"predict": predicted, "gathered": gathered.tolist()}
Path(folder, f"{rank}.json").write_text(json.dumps(result))
torch.distributed.destroy_process_group()
