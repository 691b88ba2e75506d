"""`gaze power`: the number of participants and items that an experiment needs."""
