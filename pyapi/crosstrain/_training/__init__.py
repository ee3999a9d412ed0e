"""The one loop that every front end drives: blocks of samples in, many native steps per call."""
