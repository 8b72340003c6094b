import random
from collections import Counter

import pytest

from tbscreen.reports.drift import drifts


def patients(positive, total):
    return Counter(diagnosis_patients_positive=positive, diagnosis_patients=total)


def batches(failed, total):
    return Counter(batches_failed=failed, batches=total)


def negatives(rates):
    return Counter(
        scanned_negatives=len(rates),
        false_alarm_sum=sum(rates),
        false_alarm_squares=sum(rate**2 for rate in rates),
    )


@pytest.mark.parametrize(
    ("recent", "earlier", "titles"),
    [
        (patients(28, 300), patients(120, 1200), []),
        (patients(6, 300), patients(120, 1200), ["Positivity is low"]),
        (patients(70, 300), patients(120, 1200), ["Positivity is high"]),
        (patients(0, 19), patients(600, 1200), []),
        (patients(0, 300), Counter(), ["Positivity is low"]),
        (patients(0, 300), patients(0, 1200), ["Positivity is low"]),
        (batches(1, 3), Counter(), []),
        (batches(2, 60), batches(6, 240), []),
        (batches(7, 60), batches(28, 240), ["Stain controls are failing"]),
        (negatives([40, 80] * 50), negatives([0, 20] * 200), ["False alarms have risen"]),
        (negatives([0, 2] * 50), negatives([0, 20] * 200), ["False alarms have fallen"]),
        (negatives([10] * 99 + [9000]), negatives([0, 20] * 200), []),
        (Counter(), Counter(), []),
    ],
)
def test_a_real_change_raises_an_alert_and_chance_or_one_dirty_slide_does_not(
    recent, earlier, titles
):
    assert [drift.title for drift in drifts(recent, earlier)] == titles


def test_fewer_than_one_in_a_hundred_steady_stations_raise_an_alert():
    chance = random.Random(1)

    def months(slides):
        positive = sum(chance.random() < 0.1 for _ in range(slides))
        rates = [int(chance.gammavariate(0.2, 100)) for _ in range(slides - positive)]
        return patients(positive, slides) + negatives(rates)

    assert sum(any(drifts(months(100), months(400))) for _ in range(1000)) < 10
