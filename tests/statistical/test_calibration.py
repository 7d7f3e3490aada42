"""Simulation-based calibration passes, and catches an error that is planted."""

import calibration

from semsyntax.families.normal.stan import shared as shared_continuous


def test_calibration():
    found = calibration.verdicts(calibration.calibrate(calibration.STUDIES, 8))
    assert (found.fits == 8).all() and found.p.min() > 0.001 / len(found)


def test_calibration_catches_a_dropped_jacobian(monkeypatch):
    def without_jacobian(*arguments, bind=shared_continuous.bind):
        binding = bind(*arguments)
        binding.data["has_loops"] = [0]  # which leaves out |det(I − B)|
        return binding

    assert calibration.verdicts(calibration.calibrate(["feedback"], 30)).p.item() > 0.001
    monkeypatch.setattr(shared_continuous, "bind", without_jacobian)
    assert calibration.verdicts(calibration.calibrate(["feedback"], 30)).p.item() < 0.001
