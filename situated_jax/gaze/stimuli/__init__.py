"""An experiment's stimuli, read from its trial table: sentences, timing, objects and areas."""
