"""Three shuffled epochs of a PyTorch DataLoader with two workers, and no model, so the time is the reading's."""
# mypy: disable-error-code=import
import sys
import zlib
from pathlib import Path

import torch


class Samples:
    paths = sorted(Path("samples").glob("*/*"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> int:
        return zlib.crc32(self.paths[index].read_bytes())


torch.manual_seed(0)
loader = torch.utils.data.DataLoader(Samples(), batch_size=int(sys.argv[1]), shuffle=True, num_workers=2)
Path("out/sums").write_text(str([int(batch.sum()) for _ in range(3) for batch in loader]))
