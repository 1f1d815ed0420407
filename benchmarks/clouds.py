"""False alarms and misses of the audit of point clouds, on operators whose answer is known.

python -m benchmarks.clouds [--seeds 10] [--points 300 1000]
python -m benchmarks.clouds --smallest     the smallest bias that is found
python -m benchmarks.clouds --real         needs neuraloperator and PhysicsNeMo
"""

import argparse
import itertools
from collections import Counter

import torch
from torch import Tensor

from renobench.diagnostics.clouds import CloudAudit, audit_cloud
from renobench.support.tables import Table, percent
from tests.cloud_helpers import FAULTY, SOUND, cloud


def audit(operator, inputs: tuple[Tensor, Tensor, Tensor]) -> CloudAudit:
    return audit_cloud(operator, inputs, {}, positions=1, quadrature=2)


def count_errors(seeds: int, counts: list[int]) -> Table:
    outcomes = ["right", "false alarm", "miss", "no verdict"]
    table = Table(["operator", *outcomes], title="Known operators")
    settings = list(itertools.product(("even", "uneven", "grid"), (1, 2, 3)))
    for name, (operator, needed, allowed) in (
        {n: (f, set(), set()) for n, f in SOUND.items()} | FAULTY
    ).items():
        tally: Counter[str] = Counter()
        for count, seed in itertools.product(counts, range(seeds)):
            kind, dim = settings[seed % len(settings)]
            result = audit(operator, cloud(count, seed, dim, kind))
            found = set(result.depends_on)
            if name == "8 nearest" and kind == "grid":
                found.discard("order")  # It does depend on it: the index breaks the grid's ties.
            if found - needed - allowed:
                outcome = "false alarm"
            elif result.equivalent is None:
                outcome = "no verdict"
            else:
                outcome = "miss" if needed - found else "right"
            tally[outcome] += 1
            if outcome != "right":
                print(
                    f"{name}, {count} {kind} points in {dim}D, seed {seed}: {outcome}", flush=True
                )
        table.rows.append([name, *(str(tally[outcome]) for outcome in outcomes)])
    return table


def smallest_bias(seeds: int, counts: list[int]) -> Table:
    """A sound kernel at 64 queries, in which a share of each weight is replaced by 1/count."""
    table = Table(
        ["points", "share", "bias", "found", "no verdict", "missed"], title="Small biases"
    )
    for count, share in itertools.product(counts, (0.001, 0.03, 0.1, 0.3)):
        results = []
        for seed in range(seeds):
            queries = cloud(64, seed + 1000)[1]

            def operator(u, x, w, share=share, queries=queries):
                kernel = torch.exp(-(torch.cdist(queries, x) / 0.3).square())
                return kernel @ (u * ((1 - share) * w + share / u.shape[1]))

            results.append(
                audit_cloud(
                    lambda u, x, w, _: operator(u, x, w),
                    (*cloud(count, seed), queries),
                    {},
                    positions=1,
                    quadrature=2,
                )
            )
        bias = torch.tensor([r.dependences[1].levels[-1].split for r in results]).median()
        verdicts = Counter(result.equivalent for result in results)
        tally = (str(verdicts[verdict]) for verdict in (False, None, True))
        table.rows.append([str(count), f"{share:g}", percent(float(bias)), *tally])
    return table


def real_models(count: int) -> None:
    from neuralop.models import GINO
    from physicsnemo.models.transolver import Transolver

    torch.manual_seed(0)
    u, x, _ = cloud(count, 0)
    transolver = Transolver(1, 1, 2, n_layers=2, n_hidden=32, n_head=4, slice_num=16, use_te=False)
    print("Transolver", audit_cloud(transolver, (u, x), {}, positions=1), sep="\n")
    latent = cloud(256, 0, kind="grid")[1].reshape(1, 16, 16, 2)
    call = {"input_geom": x, "latent_queries": latent, "output_queries": x[:, :200], "x": u}
    for weighting in (None, "half_cos"):
        gino = GINO(
            1, 1, gno_coord_dim=2, in_gno_radius=0.1, out_gno_radius=0.1, fno_in_channels=1,
            fno_n_modes=(8, 8), fno_hidden_channels=16, out_gno_channel_mlp_hidden_layers=[32],
            gno_weighting_function=weighting, gno_use_open3d=False, gno_use_torch_scatter=False,
        )  # fmt: skip
        print(
            f"GINO, weighting {weighting}",
            audit_cloud(gino, (), call, positions="input_geom"),
            sep="\n",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=9)
    parser.add_argument("--points", type=int, nargs="+", default=[300, 1000])
    parser.add_argument("--smallest", action="store_true")
    parser.add_argument("--real", action="store_true")
    options = parser.parse_args()
    if options.real:
        real_models(max(options.points))
    else:
        (smallest_bias if options.smallest else count_errors)(options.seeds, options.points).show()


if __name__ == "__main__":
    main()
