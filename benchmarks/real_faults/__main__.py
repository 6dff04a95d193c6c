"""How many real faults does the audit catch, and how often does it warn of their sound twins?

    python -m benchmarks.real_faults [--verbose] [CASE_FOLDER...]

Each case rebuilds one public bug report, with invented data, as faulty.yaml beside sound.yaml. It
is caught if only the faulty spec gets some warning, or if evalspec's defaults prevent the fault.
Whether the warning names the real cause is for a reader to judge, so --verbose prints it.
"""

import argparse
import sys
from pathlib import Path

from benchmarks.real_faults.cases import CASES, Case

LEAST_CAUGHT, MOST_ALARMS = 0.9, 0.03


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path, default=CASES)
    parser.add_argument("--verbose", action="store_true", help="print each warning and note")
    options = parser.parse_args()
    caught = alarms = 0
    for case in (Case(folder.resolve()) for folder in options.folders):
        found = {twin: case.findings(twin) for twin in ("faulty", "sound")}
        faulty, sound = (
            {f["code"] for f in own if f["severity"] == "warning"} for own in found.values()
        )
        result = ", ".join(sorted(faulty - sound)) or (
            "prevented" if case.about["prevented"] else "MISSED"
        )
        caught, alarms = caught + (result != "MISSED"), alarms + bool(sound)
        alarm = f"; FALSE ALARM: {', '.join(sorted(sound))}" if sound else ""
        if any(f["code"] == "unexamined" and "broke" in f["message"] for f in found["faulty"]):
            alarm, alarms = f"{alarm}; A CHECK BROKE", alarms + 1
        print(f"{case.folder.name:36} {result}{alarm}", flush=True)
        for twin, own in found.items() if options.verbose else ():
            for f in (f for f in own if f["code"] not in ("underpowered", "single-sample")):
                print(f"    {twin} {f['severity']} {f['code']}: {f['message']}")
    size = len(options.folders)
    print(f"{caught} of {size} caught, {alarms} false alarms")
    return 0 if caught >= LEAST_CAUGHT * size and alarms <= MOST_ALARMS * size else 1


if __name__ == "__main__":
    sys.exit(main())
