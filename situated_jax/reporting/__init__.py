"""Reports, plots and summary statistics that all packages share."""
