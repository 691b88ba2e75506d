"""The linking rule, which maps any listener's evidence to fixations."""
