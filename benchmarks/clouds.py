"""False alarms and misses of the audit of point clouds, on operators whose answer is known.

python -m benchmarks.clouds [--seeds 9] [--points 300 1000]
python -m benchmarks.clouds --smallest     the smallest bias that is found
python -m benchmarks.clouds --real         needs neuraloperator and PhysicsNeMo
"""

import argparse
import itertools
import statistics
from collections import Counter
from functools import partial

import torch
from torch import Tensor

from renobench.diagnostics.clouds import CloudAudit, audit_cloud
from renobench.support.tables import Table, percent
from tests.cloud_helpers import FAULTY, SOUND, cloud, gaussian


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


def partly_unweighted(u: Tensor, x: Tensor, w: Tensor, share: float, can_split: bool) -> Tensor:
    """A sound kernel, in which a `share` of each weight is replaced by 1/count."""
    if not can_split and len(x[0].unique(dim=0)) < x.shape[1]:
        raise ValueError("Points coincide.")
    return gaussian(x, 0.3) @ (u * ((1 - share) * w + share / u.shape[1]))


def smallest_bias(seeds: int, counts: list[int]) -> Table:
    columns = ["copies", "points", "share", "bias", "found", "no verdict", "missed"]
    table = Table(columns, title="Small biases")
    for can_split, shares in ((True, (1e-5, 1e-4, 1e-3)), (False, (0.03, 0.1, 0.3))):
        for count, share in itertools.product(counts, shares):
            operator = partial(partly_unweighted, share=share, can_split=can_split)
            results = [audit(operator, cloud(count, seed)) for seed in range(seeds)]
            # The bias is in proportion to the share, and is measured where it is large.
            plain = partial(partly_unweighted, share=0.01, can_split=True)
            splits = [
                audit(plain, cloud(count, s)).dependences[1].levels[-1].split for s in range(3)
            ]
            bias = statistics.median(splits) * share / 0.01
            verdicts = Counter(result.equivalent for result in results)
            tally = (str(verdicts[verdict]) for verdict in (False, None, True))
            copies = "taken" if can_split else "refused"
            table.rows.append([copies, str(count), f"{share:g}", percent(bias), *tally])
    return table


def real_models(count: int) -> None:
    from neuralop.models import GINO
    from physicsnemo.models.transolver import Transolver

    torch.manual_seed(0)
    u, x, _ = cloud(count, 0)
    transolver = Transolver(1, 1, 2, n_layers=2, n_hidden=32, n_head=4, slice_num=16, use_te=False)
    print("Transolver", audit_cloud(transolver, (u, x), {}, positions=1), sep="\n")
    gino = GINO(
        1, 1, gno_coord_dim=2, in_gno_radius=0.1, out_gno_radius=0.1, fno_in_channels=1,
        fno_n_modes=(8, 8), fno_hidden_channels=16, out_gno_channel_mlp_hidden_layers=[32],
        gno_use_open3d=False, gno_use_torch_scatter=False,
    )  # fmt: skip
    latent = cloud(256, 0, kind="grid")[1].reshape(1, 16, 16, 2)
    call = {"input_geom": x, "latent_queries": latent, "output_queries": x, "x": u}
    print("GINO", audit_cloud(gino, (), call, positions="input_geom"), sep="\n")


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
