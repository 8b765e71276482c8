"""The relative error of `o` on near-reflections: our two modes, and FLA's chunked kernel.

Needs a GPU, the assay package and fla-core. Exits 1 if the precise mode is off by more than 0.003.
"""

import sys

import assay
import fla
import torch
from fla.ops.gated_delta_rule import chunk_gated_delta_rule
from torch import Tensor

UPDATES, HEADS, SIZE = 4096, 4, 128
LIMIT = 0.003


def normal(*shape: int) -> Tensor:
    return torch.randn(*shape, HEADS, SIZE, device="cuda")


def unit(x: Tensor) -> Tensor:
    return torch.nn.functional.normalize(x, dim=-1).bfloat16()


def main() -> int:
    torch.manual_seed(0)
    ones = torch.ones(UPDATES, HEADS, device="cuda")
    families = {
        "random, β in (0, 2)": (normal(UPDATES), 2 * torch.rand_like(ones)),
        "random, β = 2": (normal(UPDATES), 2 * ones),
        "near-parallel, β = 1.98": (normal(1) + normal(UPDATES) / 10, 1.98 * ones),
        "four distinct keys, β = 2": (normal(4)[torch.randint(4, [UPDATES])], 2 * ones),
    }
    print(f"On an {torch.cuda.get_device_name()}\n")
    print(f"| keys, β | FLA {fla.__version__} | assay | assay, precise |\n|---|--:|--:|--:|")
    is_precise = True
    for name, (keys, beta) in families.items():
        q, k, v, g = unit(normal(UPDATES)), unit(keys), normal(UPDATES).bfloat16(), 0 * ones
        truth = torch.from_numpy(
            assay.reference.run("delta.prefill", q=q, k=k, v=v, beta=beta)["o"]
        ).cuda()
        outputs = [chunk_gated_delta_rule(q[None], k[None], v[None], g[None], beta[None])[0][0]]
        outputs += [
            assay.ops.delta_product(q, k, v, g, beta, precise=precise)[0]
            for precise in (False, True)
        ]
        errors = [float((o - truth).norm() / truth.norm()) for o in outputs]
        print(f"| {name} | {' | '.join(f'{error:.4f}' for error in errors)} |")
        is_precise &= errors[-1] <= LIMIT
    return 0 if is_precise else 1


if __name__ == "__main__":
    sys.exit(main())
