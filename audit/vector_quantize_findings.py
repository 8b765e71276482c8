"""Confirms what docs/audit.md reports of vector-quantize-pytorch, with nothing from assay."""

import torch
from vector_quantize_pytorch import VectorQuantize


def chosen(point: float, codewords: list[float]) -> int:
    module = VectorQuantize(dim=1, codebook_size=len(codewords)).eval()
    module.codebook = torch.tensor(codewords)[:, None]
    index = int(module(torch.tensor([[[point]]]))[1])
    print(f"{point} among {codewords}: it chooses {codewords[index]}")
    return index


# Each point is the second codeword itself.
assert chosen(0.5, [0.0, 0.5]) == 1
assert chosen(3000.5, [3000.0, 3000.5]) == 0, "a common offset no longer cancels the distances"
assert chosen(5e-5, [0.0, 5e-5]) == 0, "short distances are no longer clamped"
