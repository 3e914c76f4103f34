"""Studies of the method on simulated groups: recovery, calibration and power."""
