"""The Adaptive Attention Representation Model (Galdo, Weichart, Sloutsky & Turner 2022)."""
