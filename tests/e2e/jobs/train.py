"""Trains a small model as PyTorch's users do: train.py EPOCHS. It resumes from the last checkpoint."""
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as sharded


class Samples(torch.utils.data.Dataset):
    def __init__(self):
        self.paths = sorted(Path("data").iterdir())

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return torch.tensor([float(self.paths[index].read_text())])


dist.init_process_group("gloo")
torch.manual_seed(0)
model = torch.nn.Linear(1, 1)
last, done = Path("checkpoints/last.pt"), 0
if last.exists():
    done = torch.load(last)
    sharded.load(model.state_dict(), checkpoint_id=f"checkpoints/{done}")
trained = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(trained.parameters(), lr=0.001)
samples = Samples()
loader = torch.utils.data.DataLoader(samples, 2, sampler=torch.utils.data.DistributedSampler(samples), num_workers=1)
for epoch in range(done + 1, int(sys.argv[1]) + 1):
    for batch in loader:
        optimizer.zero_grad()
        (trained(batch) - 2 * batch).square().mean().backward()
        optimizer.step()
    sharded.save(model.state_dict(), checkpoint_id=f"checkpoints/{epoch}")
    if dist.get_rank() == 0:
        torch.save(epoch, last.with_suffix(".tmp"))
        last.with_suffix(".tmp").rename(last)
if dist.get_rank() == 0:
    Path("weights.txt").write_text(f"{model.weight.item():.5f} {model.bias.item():.5f}")
dist.destroy_process_group()
