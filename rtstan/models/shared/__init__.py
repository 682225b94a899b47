"""What models share: the hierarchy, contaminants, rows, simulator, pilot and sampling."""
