"""What everything else builds on: models, data, parameters, seeds and a run's identity."""
