"""Score default fits on real dated tables, at three origins each, beside exponential smoothing.

The loss is twice the mean pinball loss at the nine deciles, over each series' own mean absolute
change across one season. ETS is statsforecast's AutoETS, run by `--peer`, the Python of an
environment that has it. Chronos-2's losses are those that come with the data. Each finished table
adds a line to RESULTS/forecasts-NAME.jsonl, and is skipped by later runs.
"""

import argparse
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import series
from tables import RESULTS, Record, append_record, read_records, stopwatch

from tercet import StagedRegressor

DECILES = np.arange(1, 10) / 10
CHRONOS = {"drugs": 1.157, "equipment": 0.763, "power": 0.573}
CHRONOS |= {"joblessness": 0.281, "homes": 0.593, "arrivals": 0.792}
_ETS = """
import json, sys
import numpy as np
from statsforecast.models import AutoETS
y, season, ahead = json.load(sys.stdin)
found = []
for each in y:
    f = AutoETS(season_length=season).forecast(np.array(each), ahead, level=[20, 40, 60, 80])
    ends = [f[f"lo-{n}"] for n in (80, 60, 40, 20)], [f[f"hi-{n}"] for n in (20, 40, 60, 80)]
    found.append(np.column_stack([*ends[0], f["mean"], *ends[1]]).tolist())
json.dump(found, sys.stdout)
"""


def losses(deciles, y, scales):
    errors = y[:, None] - deciles
    return 2 * np.maximum(DECILES * errors, (DECILES - 1) * errors).mean(axis=1) / scales


def deciles_of(dist):
    return np.column_stack([dist.quantile(level) for level in DECILES])


def ets_deciles(python, dated, train, test):
    keys = [each[dated.series] if dated.series else 0 * each.index for each in (train, test)]
    histories = dict(list(train.iloc[:, -1].groupby(keys[0])))
    given = [each.tolist() for each in histories.values()], dated.season, dated.ahead
    ran = subprocess.run([python, "-c", _ETS], input=json.dumps(given), text=True, stdout=-1)
    found = dict(zip(histories, json.loads(ran.stdout), strict=True))
    places = test.groupby(keys[1]).cumcount()
    return np.array([found[key][at] for key, at in zip(keys[1], places, strict=True)])


def score(dated: series.Dated, peer: str | None, **settings: object) -> Record:
    found = []
    for train, test in dated.cuts():
        with stopwatch() as times:
            model = StagedRegressor(**settings).fit(train.iloc[:, :-1], train.iloc[:, -1])
        X, y, scales = test.iloc[:, :-1], test.iloc[:, -1].to_numpy(), dated.scales(train, test)
        table = model.predict_table(X)
        ets = losses(ets_deciles(peer, dated, train, test), y, scales).mean() if peer else np.nan
        found.append(
            {
                "loss": losses(deciles_of(model.predict_distribution(X)), y, scales).mean(),
                "ets": ets,
                "coverage": np.mean((table["lower"] <= y) & (y <= table["upper"])),
                "claimed": model.diagnostics_.coverage,
                "flagged": table["extrapolating"].mean(),
                "cpu_seconds": times["cpu_seconds"],
            }
        )
    return pd.DataFrame(found).mean().to_dict()


def report(records: list[Record]) -> None:
    tables = pd.DataFrame(records).set_index("table")
    tables["of ETS"] = tables["loss"] / tables["ets"]
    tables["of Chronos-2"] = tables["loss"] / pd.Series(CHRONOS)
    print(tables.to_string(float_format="{:.3f}".format))
    for name, part in tables.groupby(np.where(tables.index.isin(CHRONOS), "the six", "others")):
        ets, chronos = np.exp(np.log(part[["of ETS", "of Chronos-2"]]).mean())
        print(f"{name}: in the geometric mean, {ets:.3f} of ETS")
        print(f"  and {chronos:.3f} of Chronos-2 (target: at most 0.95)")
        print(f"  worst {part['of ETS'].max():.2f} of ETS (at most 1.15)")
        print(f"  coverage {part['coverage'].mean():.3f} (0.85 to 0.95)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder with series/")
    parser.add_argument("--peer", help="the Python of an environment with statsforecast")
    parser.add_argument("--name", default="tercet", help="of the results; say, for a release")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    six, path = series.shared(options.data / "series"), RESULTS / f"forecasts-{options.name}.jsonl"
    done = {record["table"] for record in read_records(path)}
    for name in options.tables or [*six, *series.OTHERS]:
        if name not in done:
            dated = six.get(name) or series.OTHERS[name]()
            append_record(path, {"table": name} | score(dated, options.peer, n_jobs=options.jobs))
    report(read_records(path))


if __name__ == "__main__":
    main()
