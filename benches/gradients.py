#!/usr/bin/env python3
"""Times four workloads written with `grad` beside their hand-written forms and beside JAX's `jit(grad)`."""

import argparse
import math
import sys
from statistics import geometric_mean

from compare import HERE, command, print_row, run_once

WORKLOADS = ["mlp", "multinomial", "convnet", "poisson_mf"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=WORKLOADS, metavar="WORKLOAD")
    parser.add_argument("--engine", type=command, default=[str(HERE.parent / "target/release/ferrodml")])
    parser.add_argument("--scale", default="1", help="multiplies the rows of the workloads")
    parser.add_argument("--repeat", type=int, default=5, help="processes of which the quickest counts")
    parser.add_argument("--no-jax", action="store_true")
    options = parser.parse_args()

    print("| workload | `grad` s | by hand s | time over that | memory over that | JAX s | speed over JAX |")
    print("| --- |" + " ---: |" * 6)
    speed_ups = []
    for name in options.names:
        scripts = [HERE / folder / f"{name}.dml" for folder in ("gradients", "workloads")]
        ways = [[*options.engine, str(script), f"scale={options.scale}"] for script in scripts]
        ways += [] if options.no_jax else [[sys.executable, str(HERE / "gradients/jax_twins.py"), options.scale, name]]
        # They take turns, so that a slow spell of the machine falls on all.
        turns = [[run_once(way, str(HERE), whole_process=False) for way in ways] for _ in range(options.repeat)]
        own, by_hand, *peer = (min(runs) for runs in zip(*turns, strict=True))
        if not all(math.isclose(other.check, own.check, rel_tol=1e-6) for other in (by_hand, *peer)):
            sys.exit(f"the results of {name} disagree: {turns[0]}")
        jax_seconds = peer[0].seconds if peer else math.nan
        speed_ups.append(jax_seconds / own.seconds)
        ratios = [own.seconds / by_hand.seconds, own.megabytes / by_hand.megabytes]
        print_row(name, [own.seconds, by_hand.seconds, *ratios, jax_seconds, speed_ups[-1]])
    if not options.no_jax:
        print(f"\nIn the geometric mean, `grad` is {geometric_mean(speed_ups):.2f} times as fast as JAX.")


if __name__ == "__main__":
    main()
