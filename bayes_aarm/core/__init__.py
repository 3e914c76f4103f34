"""What everything else builds on: tasks, models, data, parameters and seeds."""
