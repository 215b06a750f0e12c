"""Mask AP from COCO JSON: `python -m benchmarks.peers.coco EVALUATOR FOLDER`.

Each evaluator lifts the cap of 100 detections, and is spared the size bins and the other caps,
which we do not compute either. All three use every core on their own.
"""

import json
import sys
from pathlib import Path

import numpy as np

from benchmarks.peers import CORES

NO_CAP = 1_000_000


def _precision(library, truth: Path, predictions: Path) -> np.ndarray:
    dataset = library.COCO(str(truth))
    evaluator = library.COCOeval(dataset, dataset.loadRes(str(predictions)), "segm")
    params = evaluator.params
    params.maxDets, params.areaRng, params.areaRngLbl = [NO_CAP], [[0, 1e10]], ["all"]
    evaluator.params = params
    evaluator.evaluate()
    evaluator.accumulate()
    return np.asarray(evaluator.eval["precision"])


def with_ultrafast(truth: Path, predictions: Path) -> np.ndarray:
    import ultrafast_pycocotools

    return _precision(ultrafast_pycocotools, truth, predictions)


def with_hotcoco(truth: Path, predictions: Path) -> np.ndarray:
    import hotcoco

    return _precision(hotcoco, truth, predictions)


def with_vernier(truth: Path, predictions: Path) -> np.ndarray:
    from vernier.instance import Breakdown, evaluate_segm_grid

    grid = evaluate_segm_grid(
        truth.read_bytes(),
        predictions.read_bytes(),
        parity_mode="strict",
        max_dets_per_image=NO_CAP,
        use_cats=True,
        area_ranges=Breakdown.from_ranges("area", [("all", 0, 1e10)]),
        num_threads=CORES,
    )
    return grid.accumulate([NO_CAP]).precision


EVALUATORS = {
    "ultrafast-pycocotools": with_ultrafast,
    "hotcoco": with_hotcoco,
    "vernier": with_vernier,
}


def main(evaluator: str, folder: Path) -> None:
    precision = EVALUATORS[evaluator](folder / "truth.json", folder / "predictions.json")
    print(json.dumps({"ap": precision.mean(), "ap50": precision[0].mean()}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
