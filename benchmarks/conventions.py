"""Run scikit-learn's checks on the real estimator. The tests run most of them on a stand-in."""

import argparse
from collections import Counter

from sklearn.utils.estimator_checks import check_estimator

from tercet import StagedRegressor

EXPECTED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "weights are not counts"
    for kind in ("dense", "sparse")
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="quick")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    model = StagedRegressor(args.effort, n_jobs=args.jobs)
    results = check_estimator(model, expected_failed_checks=EXPECTED, on_fail=None, on_skip=None)
    for result in results:
        if result["status"] != "passed":
            print(f"{result['check_name']}: {result['status']}: {result['exception']!s:.200}")
    print(dict(Counter(result["status"] for result in results)))


if __name__ == "__main__":
    main()
