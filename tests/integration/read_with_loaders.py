"""Reads a train split through another library, and saves two shuffled epochs of it.

python read_with_loaders.py DATASET fork|spawn|grain RESULT.npz
"""

import sys

import numpy as np

import recordmill


def with_torch(split, start_method):
    from torch.utils.data import DataLoader

    options = {"num_workers": 3, "multiprocessing_context": start_method}
    loader = DataLoader(split, batch_size=8, shuffle=True, **options)
    return [*loader, *loader]


def with_grain(split):
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    sampler = grain.samplers.IndexSampler(len(split), shuffle=True, num_epochs=2, seed=0)
    batch = grain.transforms.Batch(4)
    return list(
        grain.DataLoader(data_source=split, sampler=sampler, operations=[batch], worker_count=2)
    )


if __name__ == "__main__":
    dataset, way, result = sys.argv[1:]
    split = recordmill.open(dataset)["train"]
    split[0]  # Workers then start from a reader that has been used.
    batches = with_grain(split) if way == "grain" else with_torch(split, way)
    np.savez(result, **{name: np.concatenate([b[name] for b in batches]) for name in batches[0]})
