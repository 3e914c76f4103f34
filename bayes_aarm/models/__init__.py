"""Rules from trials to choice tendencies and attention, each plain and as a kernel."""
