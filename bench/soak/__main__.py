"""The ways in which runtimes leak, as scenarios that are judged by the kernel's and the driver's
figures. Each runs in a process of its own. The tests run the --short forms."""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.soak import lifecycle, service, traffic
from bench.soak.setting import Setting

SCENARIOS = {**lifecycle.SCENARIOS, **traffic.SCENARIOS, **service.SCENARIOS}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--short", action="store_true")
    parser.add_argument(
        "--minutes", type=float, help="of traffic in `service`: by default 5, or 10 on the CPU"
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SCENARIOS))
    options = parser.parse_args()
    names = options.names or list(SCENARIOS)
    if unknown := set(names) - set(SCENARIOS):
        parser.error(f"there is no scenario {', '.join(unknown)}")
    if options.minutes is not None and not 0 < options.minutes < math.inf:
        parser.error("--minutes must be above 0")
    if len(names) > 1:
        command = [
            sys.executable,
            "-m",
            "bench.soak",
            "--device",
            options.device,
            *["--short"] * options.short,
            *[f"--minutes={options.minutes}"] * bool(options.minutes),
        ]
        failed = [name for name in names if subprocess.run([*command, name]).returncode]
        print(f"soak: FAILED in {', '.join(failed)}" if failed else "soak: passed")
        return bool(failed)
    print(f"{names[0]}:", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        setting = Setting(options.device, options.short, Path(folder), options.minutes)
        SCENARIOS[names[0]](setting)
    print(f"{names[0]}: {'FAILED' if setting.failed else 'passed'}")
    return setting.failed


if __name__ == "__main__":
    sys.exit(main())
