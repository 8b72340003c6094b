"""A fixed OpenCV workload, so that speeds can be given as ratios on a noisy machine.

python -m benchmarks.yardstick
"""

import statistics
import time

import cv2
import numpy as np


def cpu_ms(work, repeats=15):
    """The median CPU time of `work()`."""
    spent = []
    for _ in range(repeats):
        before = time.process_time()
        work()
        spent.append(time.process_time() - before)
    return 1000 * statistics.median(spent)


def yardstick_ms(repeats=15):
    """One yardstick: a 9x9 Gaussian blur and a 9x9 top-hat of 2592x1944 floats, on one thread."""
    source = np.random.default_rng(0).random((1944, 2592), dtype=np.float32)
    blurred, result = source.copy(), source.copy()
    element = np.ones((9, 9), np.uint8)

    def workload():
        cv2.GaussianBlur(source, (9, 9), 1.5, dst=blurred)
        cv2.morphologyEx(blurred, cv2.MORPH_TOPHAT, element, dst=result)

    usual_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        return cpu_ms(workload, repeats)
    finally:
        cv2.setNumThreads(usual_threads)


if __name__ == "__main__":
    print(f"One yardstick is {yardstick_ms():.1f} ms with OpenCV {cv2.__version__}.")
