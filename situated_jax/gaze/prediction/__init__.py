"""`gaze predict`: expected fixations, item effects and flags, and simulated participants."""
